#include "lib/tls/files/bundle.h"

#include "lib/base/text.h"
#include "lib/tls/files/file.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pkcs12.h>
#include <openssl/store.h>
#include <openssl/ui.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>

#define BEGIN "-----BEGIN "
#define LABEL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 #"

struct reader {
    struct bundle *bundle;
    struct tls_file file;
    unsigned wanted;
    struct error *error;
};

/* What OSSL_STORE made of some bytes. */
struct decoding {
    unsigned items;
    size_t unread; /* the bytes after the last item */
    bool lacks_memory;
};

static bool keep(struct reader *reader, const OSSL_STORE_INFO *info)
{
    struct bundle *bundle = reader->bundle;
    X509 *certificate = OSSL_STORE_INFO_get0_CERT(info);
    X509_CRL *crl = OSSL_STORE_INFO_get0_CRL(info);
    if (certificate && reader->wanted & ITEM_CERTIFICATE) {
        if (!bundle->certificates)
            bundle->certificates = sk_X509_new_null();
        return X509_add_cert(bundle->certificates, certificate, X509_ADD_FLAG_UP_REF);
    }
    if (crl && reader->wanted & ITEM_CRL) {
        if (!bundle->crls)
            bundle->crls = sk_X509_CRL_new_null();
        return sk_X509_CRL_push(bundle->crls, crl) > 0 && X509_CRL_up_ref(crl);
    }
    if (reader->wanted & ITEM_KEY && !bundle->key)
        bundle->key = OSSL_STORE_INFO_get1_PKEY(info);
    return true;
}

/* Through a FILE, since a memory BIO is at its end before PKCS#12 has given all of its items. */
static struct decoding decode(struct reader *reader, char *bytes, size_t size)
{
    FILE *stream = fmemopen(bytes, size, "r");
    BIO *bio = stream ? BIO_new_fp(stream, BIO_NOCLOSE) : NULL;
    OSSL_STORE_CTX *store =
        bio ? OSSL_STORE_attach(bio, "file", NULL, NULL, UI_null(), NULL, NULL, NULL, NULL) : NULL;
    struct decoding result = { .unread = size, .lacks_memory = !store };
    for (OSSL_STORE_INFO *info; !result.lacks_memory && (info = OSSL_STORE_load(store));) {
        result.items++;
        result.unread = size - (size_t)ftell(stream);
        result.lacks_memory = !keep(reader, info);
        OSSL_STORE_INFO_free(info);
    }
    OSSL_STORE_close(store);
    BIO_free(bio);
    if (stream)
        fclose(stream);
    ERR_clear_error();
    return result;
}

static bool refuse(const struct reader *reader, const char *problem)
{
    return fail(reader->error, "%s %s %s", reader->file.setting, reader->file.path, problem);
}

static const char is_encrypted[] = "is encrypted; remove the passphrase with openssl pkey";
static const char is_damaged_der[] =
    "is damaged: its end cannot be read as DER; copy it again, whole";
static const char is_pkcs7[] = "is in PKCS#7 format; convert it with openssl pkcs7 -print_certs";

static unsigned item_of(const char *label)
{
    if (strstr(label, "PRIVATE KEY"))
        return ITEM_KEY;
    if (strstr(label, "CRL"))
        return ITEM_CRL;
    return strstr(label, "CERTIFICATE") && !strstr(label, "REQUEST") ? ITEM_CERTIFICATE : 0;
}

/* OpenSSL takes no indented or empty lines, which pasting leaves behind. Returns the new size. */
static size_t tidy_lines(char *block)
{
    char *end = block;
    for (char *rest = block, *line; (line = strsep(&rest, "\r\n"));) {
        line = text_trim(line);
        size_t length = strlen(line);
        if (length == 0)
            continue;
        memmove(end, line, length + 1);
        end += length;
        *end++ = '\n';
    }
    return (size_t)(end - block);
}

/* One at a time, since OSSL_STORE reads on past a damaged block. */
static bool read_block(struct reader *reader, char *block, unsigned number)
{
    char label[sizeof reader->bundle->passed_over];
    const char *start = block + strlen(BEGIN);
    snprintf(label, sizeof label, "%.*s", (int)strspn(start, LABEL_CHARACTERS), start);
    if (text_equal(label, "PKCS12"))
        return refuse(reader, "is PKCS#12 inside PEM; write it as DER, with certtool's --outder");
    if (reader->wanted & ITEM_CERTIFICATE && (strstr(label, "PKCS") || text_equal(label, "CMS")))
        return refuse(reader, is_pkcs7);
    unsigned item = item_of(label) & reader->wanted;
    if (!item || (item == ITEM_KEY && reader->bundle->key)) {
        memcpy(reader->bundle->passed_over, label, sizeof label);
        return true;
    }
    if (strstr(label, "ENCRYPTED") || strstr(block, "4,ENCRYPTED"))
        return refuse(reader, is_encrypted);
    if (strstr(label, "OPENSSH"))
        return refuse(reader, "is a key for SSH; make one for TLS with openssl genpkey");
    struct decoding result = decode(reader, block, tidy_lines(block));
    if (result.lacks_memory)
        return fail_memory(reader->error);
    return result.items > 0 ||
           fail(reader->error,
                "%s %s is damaged: its PEM block number %u (%s) cannot be read; copy it again, "
                "whole",
                reader->file.setting, reader->file.path, number, label);
}

/* Only white space, a byte order mark or the end of a block may stand before a block in its line.
 * Anything else, such as #, has switched it off. */
static bool starts_line(const struct tls_file *file, const char *at)
{
    while (at > file->bytes && (at[-1] == ' ' || at[-1] == '\t'))
        at--;
    size_t before = (size_t)(at - file->bytes);
    return before == 0 || at[-1] == '\n' || at[-1] == '\r' ||
           (before >= 3 && memcmp(at - 3, BYTE_ORDER_MARK, 3) == 0) ||
           (before >= 6 && isupper((unsigned char)at[-6]) && memcmp(at - 5, "-----", 5) == 0);
}

static const char *find_marker(const struct tls_file *file, const char *from)
{
    return memmem(from, file->size - (size_t)(from - file->bytes), BEGIN, strlen(BEGIN));
}

static bool read_pem(struct reader *reader, const char *start)
{
    const struct tls_file *file = &reader->file;
    /* No text has this byte, and every certificate, key and CRL in DER does. */
    if (memchr(file->bytes, V_ASN1_OBJECT, file->size))
        return refuse(reader, "mixes PEM with DER; convert each part to PEM before you join them");
    bool is_good = true;
    for (unsigned number = 1; start && is_good; number++) {
        const char *next = find_marker(file, start + 1);
        size_t size = (size_t)((next ? next : file->bytes + file->size) - start);
        if (starts_line(file, start)) {
            char *block = OPENSSL_strndup(start, size);
            is_good = block ? read_block(reader, block, number) : fail_memory(reader->error);
            OPENSSL_free(block);
        }
        start = next;
    }
    return is_good;
}

static const char *diagnose_pkcs12(PKCS12 *archive)
{
    bool is_open = PKCS12_mac_present(archive) &&
                   (PKCS12_verify_mac(archive, NULL, 0) || PKCS12_verify_mac(archive, "", 0));
    return is_open ? "is PKCS#12 of a kind that cannot be read, such as with RC2; convert it to "
                     "PEM with openssl pkcs12 -legacy -noenc"
                   : "is PKCS#12 that needs a password; remove the passphrase with openssl pkcs12 "
                     "-noenc";
}

/* Whether the file starts as a long DER structure does, and is shorter than that says. */
static bool is_cut_der(const struct tls_file *file)
{
    enum { SEQUENCE = V_ASN1_CONSTRUCTED | V_ASN1_SEQUENCE, LONG_FORM = 0x80, ERROR = 0x80 };
    const unsigned char *bytes = (unsigned char *)file->bytes;
    return bytes[0] == SEQUENCE && bytes[1] > LONG_FORM &&
           ASN1_get_object(&bytes, &(long){ 0 }, &(int){ 0 }, &(int){ 0 }, (long)file->size) &
               ERROR;
}

/* What is wrong with a file that gave no item. NULL: its format is unknown. */
static const char *diagnose(const struct tls_file *file)
{
#define PARSE_AS(type)                                                                             \
    d2i_##type(NULL, &(const unsigned char *){ (unsigned char *)file->bytes }, (long)file->size)
    PKCS12 *archive = PARSE_AS(PKCS12);
    PKCS7 *message = PARSE_AS(PKCS7);
    X509_SIG *locked_key = PARSE_AS(X509_SIG);
    const char *problem = NULL;
    if (archive)
        problem = diagnose_pkcs12(archive);
    else if (message)
        problem = is_pkcs7;
    else if (locked_key)
        problem = is_encrypted;
    else if (strncmp(file->bytes, "\xfe\xed\xfe\xed", 4) == 0)
        problem = "is a Java key store; convert it to PKCS#12 with keytool -importkeystore";
    else if (is_cut_der(file))
        problem = is_damaged_der;
    PKCS12_free(archive);
    PKCS7_free(message);
    X509_SIG_free(locked_key);
    ERR_clear_error();
    return problem;
}

static bool read_der(struct reader *reader)
{
    const struct tls_file *file = &reader->file;
    struct decoding result = decode(reader, file->bytes, file->size);
    if (result.lacks_memory)
        return fail_memory(reader->error);
    if (result.items == 0) {
        const char *problem = diagnose(file);
        return !problem || refuse(reader, problem);
    }
    return strspn(file->bytes + file->size - result.unread, "\r\n") == result.unread ||
           refuse(reader, is_damaged_der);
}

bool bundle_read(struct bundle *bundle, const char *setting, const char *path, unsigned wanted,
                 struct error *error)
{
    struct reader reader = { bundle, { .setting = setting, .path = path }, wanted, error };
    bool is_good = tls_file_read(&reader.file, error);
    if (is_good && reader.file.size > 0) {
        const char *first_block = find_marker(&reader.file, reader.file.bytes);
        is_good = first_block ? read_pem(&reader, first_block) : read_der(&reader);
    }
    tls_file_clear(&reader.file);
    return is_good;
}

void bundle_clear(struct bundle *bundle)
{
    sk_X509_pop_free(bundle->certificates, X509_free);
    sk_X509_CRL_pop_free(bundle->crls, X509_CRL_free);
    EVP_PKEY_free(bundle->key);
    *bundle = (struct bundle){ 0 };
}

bool bundle_has_certificate(const struct bundle *bundle, const char *setting, const char *path,
                            struct error *error)
{
    return bundle->certificates ||
           fail(error, "%s %s holds no certificate%s%s; give one as PEM, DER or PKCS#12", setting,
                path, *bundle->passed_over ? ", but a PEM block of the kind " : "",
                bundle->passed_over);
}

bool bundle_has_key(const struct bundle *bundle, const char *setting, const char *path,
                    struct error *error)
{
    return bundle->key ||
           fail(error,
                "%s %s holds no PEM private key, nor one as DER or PKCS#12; give the key's file as "
                "ssl_key",
                setting, path);
}

static bool has_issued_another(X509 *issuer, const STACK_OF(X509) * certificates)
{
    for (int i = 0; i < sk_X509_num(certificates); i++) {
        X509 *other = sk_X509_value(certificates, i);
        if (X509_cmp(other, issuer) != 0 && X509_check_issued(issuer, other) == X509_V_OK)
            return true;
    }
    return false;
}

/* An authority's key that was given by mistake must not make the authority the leaf. */
X509 *bundle_take_leaf(struct bundle *bundle)
{
    for (int i = 0; i < sk_X509_num(bundle->certificates); i++) {
        X509 *each = sk_X509_value(bundle->certificates, i);
        bool matches = X509_check_private_key(each, bundle->key);
        ERR_clear_error();
        if (matches && (i == 0 || !has_issued_another(each, bundle->certificates)))
            return sk_X509_delete(bundle->certificates, i);
    }
    return NULL;
}
