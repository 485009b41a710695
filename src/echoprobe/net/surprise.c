#include "echoprobe/net/surprise.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { TELLING_MIN = 2 };

enum protocol { UNKNOWN, PROXY_HEADER, HTTP, TLS, SSH };

static const struct signature {
    enum protocol protocol;
    const char *bytes;
    size_t size;
} signatures[] = {
    { PROXY_HEADER, "PROXY ", 6 },
    { PROXY_HEADER, "\r\n\r\n\0\r\nQUIT\n", 12 },
    { HTTP, "HTTP/", 5 },
    /* To a request line without a version, some servers send only the page. */
    { HTTP, "<html", 5 },
    { HTTP, "<!DOCTYPE", 9 },
    /* An alert and a handshake message, in TLS and in DTLS. */
    { TLS, "\x15\x03", 2 },
    { TLS, "\x16\x03", 2 },
    { TLS, "\x15\xfe", 2 },
    { TLS, "\x16\xfe", 2 },
    { SSH, "SSH-", 4 },
};

/* The bytes may end within a signature, as a line does within that of a binary PROXY header. */
static enum protocol recognise(const char *bytes, size_t size)
{
    for (const struct signature *each = signatures;
         size >= TELLING_MIN && each < signatures + COUNT_OF(signatures); each++)
        if (memcmp(bytes, each->bytes, MIN(size, each->size)) == 0)
            return each->protocol;
    return UNKNOWN;
}

bool surprise_is_known(const char *bytes, size_t size)
{
    return recognise(bytes, size) != UNKNOWN;
}

bool surprise_is_tls(const char *bytes, size_t size)
{
    return recognise(bytes, size) == TLS;
}

static bool starts_with_line(const char *bytes, size_t size)
{
    size_t length = 0;
    while (length < size && !iscntrl((unsigned char)bytes[length]))
        length++;
    return length >= TELLING_MIN && length < size &&
           (bytes[length] == '\n' || bytes[length] == '\r');
}

bool surprise_explain(struct problem *problem, const struct probe_options *options,
                      const char *bytes, size_t size)
{
    problem_append(problem, "; the first bytes were ");
    problem_quote(problem, bytes, size, SURPRISE_QUOTED_MAX);
    switch (recognise(bytes, size)) {
    case PROXY_HEADER:
        return problem_append(problem, options->proxy_protocol
                                           ? ": echoprobe's own PROXY header came back, so the "
                                             "server expects none; leave out --proxy-protocol"
                                           : ": a PROXY header, which a gateway on the path sends "
                                             "but the server does not expect");
    case HTTP:
        return problem_append(problem, ": an HTTP server, or a gateway in HTTP mode, has answered");
    case SSH:
        return problem_append(problem, ": an SSH server has answered");
    case TLS:
        if (!uses_encryption(options))
            problem->hint = uses_datagrams(options) ? SURPRISE_DTLS : SURPRISE_TLS;
        break;
    case UNKNOWN:
        if (!options->greeting && !uses_datagrams(options) && starts_with_line(bytes, size))
            problem->hint = "if that line is the server's greeting, add --greeting";
    }
    return false;
}
