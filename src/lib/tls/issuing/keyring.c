#include "lib/tls/issuing/keyring.h"

#include "lib/base/log.h"
#include "lib/tls/error.h"
#include "lib/tls/issuing/authority.h"
#include "lib/tls/issuing/faults.h"
#include "lib/tls/issuing/names.h"
#include "lib/tls/issuing/server_files.h"

#include <errno.h>
#include <openssl/ec.h>
#include <openssl/rsa.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

struct self_signed {
    struct list_link link;
    struct identity identities[KEY_KINDS];
    char names[]; /* ssl_names, each with a comma after it */
};

/* The keyring's, which is made when it is first needed. NULL, with the error. */
static EVP_PKEY *own_key(const struct tls_builder *builder, enum key_kind kind)
{
    EVP_PKEY **key = &builder->keyring->keys[kind];
    if (!*key && !(*key = key_generate(kind))) {
        builder->error->out_of_resources = true;
        fail_tls(builder->error, "cannot make a key");
    }
    return *key;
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
        plan.key = own_key(builder, i);
        is_made = plan.key && identity_make(&identities[i], &plan, builder->error);
    }
    GENERAL_NAMES_free(plan.names);
    return is_made;
}

/* `next_in_chain` may be NULL. */
static bool use_identities(struct tls_builder *builder,
                           const struct identity identities[static KEY_KINDS], X509 *next_in_chain)
{
    for (size_t i = identities[KEY_EC].key ? KEY_EC : KEY_RSA; i < KEY_KINDS; i++)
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

static bool find_authority(const struct tls_builder *builder, struct identity *authority)
{
    const char *directory = builder->options->ssl_authority;
    enum key_kind kind = builder->options->ssl_authority_key;
    if (builder->keyring->may_write_files)
        return authority_read_or_create(authority, directory, kind, builder->error);
    if (!authority_read(authority, directory, builder->error))
        return false;
    return authority->key || ((!builder->keyring->is_daemons_trial ||
                               authority_could_create(directory, builder->error)) &&
                              authority_make(authority, "stand-in", kind, NULL, builder->error));
}

bool keyring_open_authority(struct tls_builder *builder, struct identity *authority)
{
    const struct tls_options *options = builder->options;
    builder->culprit = "ssl_authority";
    if (!find_authority(builder, authority))
        return false;
    if (!options->is_authority_key_set ||
        authority_check_kind(authority, options->ssl_authority_key, options->ssl_authority,
                             builder->error))
        return true;
    builder->culprit = "ssl_authority_key";
    return false;
}

/* What the directory lacks is made, and kept there if that can be done. */
static bool issue(struct identity *issued, enum key_kind kind, struct certificate_plan plan,
                  const struct tls_builder *builder, struct server_files *files)
{
    const struct tls_options *options = builder->options;
    if (!server_files_read_key(files, kind, &issued->key, builder->error))
        return false;
    if (!issued->key) {
        if (!own_key(builder, kind) || !EVP_PKEY_up_ref(own_key(builder, kind)))
            return false;
        server_files_keep_key(files, issued->key = own_key(builder, kind));
    }
    plan.key = issued->key;
    if (!options->ssl_fault &&
        (issued->certificate = server_files_read_certificate(files, &options->ssl_names, &plan)))
        return true;
    bool is_made = identity_make(issued, &plan, builder->error);
    EVP_PKEY_free(plan.key);
    if (is_made && !options->ssl_fault)
        server_files_keep_certificate(files, &options->ssl_names, issued);
    return is_made;
}

static bool issue_each(struct identity identities[static KEY_KINDS], enum key_kind first,
                       const struct order *order, const struct tls_builder *builder)
{
    struct certificate_plan plan = order->plan;
    plan.common_name = names_common_name(&order->names);
    plan.names = names_encode(&order->names);
    struct server_files files = { .directory = builder->options->ssl_authority,
                                  .may_write = builder->keyring->may_write_files };
    server_files_open(&files);
    bool is_issued = plan.names || fail_memory(builder->error);
    for (enum key_kind kind = first; is_issued && kind < KEY_KINDS; kind++)
        is_issued = issue(&identities[kind], kind, plan, builder, &files);
    server_files_close(&files);
    GENERAL_NAMES_free(plan.names);
    errno = files.write_failure;
    if (files.write_failure && !builder->is_quiet)
        log_warning("cannot keep the server's key and certificate, so a restart changes them",
                    field_text("directory", files.directory), field_errno());
    return is_issued;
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
                   issue_each(identities, key_kind_of(authority.key), &order, builder) &&
                   use_identities(builder, identities, order.next_in_chain);
    clear_identities(identities);
    identity_clear(&order.other_authority);
    identity_clear(&authority);
    return is_used;
}

bool keyring_use(struct tls_builder *builder)
{
    return builder->options->ssl_authority ? use_issued(builder) : use_self_signed(builder);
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
