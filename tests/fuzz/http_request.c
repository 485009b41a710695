/* More bytes never change a verdict, and a full buffer always has one. */
#include "lib/proto/http_request.h"

#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_request whole;
    struct http_request part;
    enum http_verdict verdict = http_request_parse(&whole, (const char *)data, size);
    assert(verdict != HTTP_INCOMPLETE || size < HTTP_HEAD_MAX);
    enum http_verdict early = http_request_parse(&part, (const char *)data, size - size / 3);
    assert(early == HTTP_INCOMPLETE || (early == verdict && strcmp(whole.path, part.path) == 0));
    return 0;
}
