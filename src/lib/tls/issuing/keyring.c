#include "lib/tls/issuing/keyring.h"

#include "lib/base/log.h"
#include "lib/tls/error.h"
#include "lib/tls/issuing/authority.h"
#include "lib/tls/issuing/faults.h"
#include "lib/tls/issuing/names.h"

#include <openssl/ec.h>
#include <openssl/rsa.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

enum { RSA_BITS = 2048 };

struct self_signed {
    struct list_link link;
    struct identity identities[KEY_KINDS];
    char names[]; /* ssl_names, each with a comma after it */
};

static bool make_keys(struct keyring *keyring, struct error *error)
{
    if (!keyring->keys[0])
        keyring->keys[0] = EVP_EC_gen("P-256");
    if (!keyring->keys[1])
        keyring->keys[1] = EVP_RSA_gen(RSA_BITS);
    if (keyring->keys[0] && keyring->keys[1])
        return true;
    error->out_of_resources = true;
    return fail_tls(error, "cannot make a key");
}

static void clear_identities(struct identity identities[static KEY_KINDS])
{
    for (size_t i = 0; i < KEY_KINDS; i++)
        identity_clear(&identities[i]);
}

static bool make_identities(struct identity identities[static KEY_KINDS],
                            const struct tls_builder *builder, struct certificate_plan plan,
                            const struct text_list *names)
{
    plan.common_name = names_common_name(names);
    plan.names = names_encode(names);
    bool is_made = plan.names || fail_memory(builder->error);
    for (size_t i = 0; is_made && i < KEY_KINDS; i++) {
        plan.key = builder->keyring->keys[i];
        is_made = identity_make(&identities[i], &plan, builder->error);
    }
    GENERAL_NAMES_free(plan.names);
    return is_made;
}

/* `next_in_chain` may be NULL. */
static bool use_identities(struct tls_builder *builder,
                           const struct identity identities[static KEY_KINDS], X509 *next_in_chain)
{
    for (size_t i = 0; i < KEY_KINDS; i++)
        if (!SSL_CTX_use_certificate(builder->context, identities[i].certificate) ||
            !SSL_CTX_use_PrivateKey(builder->context, identities[i].key) ||
            (next_in_chain && !SSL_CTX_add1_chain_cert(builder->context, next_in_chain)))
            return fail_tls(builder->error, "cannot use the generated certificate");
    return true;
}

static void log_fingerprint(const char *kind, const X509 *certificate)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    char text[3 * EVP_MAX_MD_SIZE] = "";
    if (X509_digest(certificate, EVP_sha256(), digest, &size))
        OPENSSL_buf2hexstr_ex(text, sizeof text, NULL, digest, size, ':');
    log_info("self-signed certificate", field_text("key", kind), field_text("sha256", text));
}

static struct self_signed *self_signed_new(const struct text_list *names)
{
    size_t size = 1;
    for (size_t i = 0; i < names->count; i++)
        size += strlen(names->items[i]) + 1;
    struct self_signed *made = calloc(1, sizeof *made + size);
    char *end = made ? made->names : NULL;
    for (size_t i = 0; made && i < names->count; i++)
        end = stpcpy(stpcpy(end, names->items[i]), ",");
    return made;
}

static void self_signed_free(struct self_signed *made)
{
    clear_identities(made->identities);
    free(made);
}

static bool use_self_signed(struct tls_builder *builder)
{
    const struct text_list *names = &builder->options->ssl_names;
    struct self_signed *made = self_signed_new(names);
    if (!made)
        return fail_memory(builder->error);
    LIST_FOR_EACH (earlier, self_signed, &builder->keyring->self_signed) {
        if (strcmp(earlier->names, made->names) == 0) {
            self_signed_free(made);
            return use_identities(builder, earlier->identities, NULL);
        }
    }
    if (!make_identities(made->identities, builder,
                         (struct certificate_plan){ .purpose = "serverAuth" }, names)) {
        self_signed_free(made);
        return false;
    }
    list_prepend(&builder->keyring->self_signed, &made->link);
    log_fingerprint("ECDSA", made->identities[0].certificate);
    log_fingerprint("RSA", made->identities[1].certificate);
    return use_identities(builder, made->identities, NULL);
}

bool keyring_open_authority(struct tls_builder *builder, struct identity *authority)
{
    const char *directory = builder->options->ssl_authority;
    builder->culprit = "ssl_authority";
    if (builder->keyring->may_write_files)
        return authority_read_or_create(authority, directory, builder->error);
    if (!authority_read(authority, directory, builder->error))
        return false;
    return authority->key || ((!builder->keyring->is_daemons_trial ||
                               authority_could_create(directory, builder->error)) &&
                              authority_make(authority, "stand-in", NULL, builder->error));
}

static bool use_issued(struct tls_builder *builder)
{
    struct identity authority = { 0 };
    struct identity identities[KEY_KINDS] = { 0 };
    struct order order = {
        .plan = { .purpose = "serverAuth", .validity = LONG_VALIDITY, .issuer = &authority },
        .names = builder->options->ssl_names,
    };
    bool is_used = keyring_open_authority(builder, &authority) &&
                   certificate_fault_apply(builder->options->ssl_fault, &order, builder->error) &&
                   make_identities(identities, builder, order.plan, &order.names) &&
                   use_identities(builder, identities, order.next_in_chain);
    clear_identities(identities);
    identity_clear(&order.other_authority);
    identity_clear(&authority);
    return is_used;
}

bool keyring_use(struct tls_builder *builder)
{
    return make_keys(builder->keyring, builder->error) &&
           (builder->options->ssl_authority ? use_issued(builder) : use_self_signed(builder));
}

void keyring_clear(struct keyring *keyring)
{
    for (struct self_signed *each; (each = list_first(&keyring->self_signed, self_signed));) {
        list_remove(&keyring->self_signed, &each->link);
        self_signed_free(each);
    }
    for (size_t i = 0; i < KEY_KINDS; i++)
        EVP_PKEY_free(keyring->keys[i]);
}
