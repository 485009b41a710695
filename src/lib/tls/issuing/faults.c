#include "lib/tls/issuing/faults.h"

#include "lib/tls/issuing/authority.h"

const char *const certificate_fault_names[] = {
    [CERTIFICATE_GOOD] = "none",
    [CERTIFICATE_EXPIRED] = "expired",
    [CERTIFICATE_NOT_YET_VALID] = "not-yet-valid",
    [CERTIFICATE_WRONG_NAME] = "wrong-name",
    [CERTIFICATE_UNKNOWN_AUTHORITY] = "unknown-authority",
    [CERTIFICATE_SELF_SIGNED] = "self-signed",
    [CERTIFICATE_MISSING_INTERMEDIATE] = "missing-intermediate",
    [CERTIFICATE_BAD_SIGNATURE] = "bad-signature",
    [CERTIFICATE_WRONG_PURPOSE] = "wrong-purpose",
    NULL,
};

static bool issue_by_other_authority(struct order *order, const char *role,
                                     const struct identity *its_issuer, struct error *error)
{
    enum key_kind kind = key_kind_of(order->plan.issuer->key);
    order->plan.issuer = &order->other_authority;
    return authority_make(&order->other_authority, role, kind, its_issuer, error);
}

bool certificate_fault_apply(enum certificate_fault fault, struct order *order, struct error *error)
{
    static const char *wrong_name = "wrong-name.invalid";
    struct certificate_plan *plan = &order->plan;
    bool is_ready = true;
    switch (fault) {
    case CERTIFICATE_GOOD:
        break;
    case CERTIFICATE_EXPIRED:
        plan->validity.until = EPOCH;
        break;
    case CERTIFICATE_NOT_YET_VALID:
        plan->validity.from = "20490101000000Z";
        break;
    case CERTIFICATE_WRONG_NAME:
        order->names = (struct text_list){ &wrong_name, 1 };
        break;
    case CERTIFICATE_UNKNOWN_AUTHORITY:
        /* The root is sent too, which catches a client that trusts whatever chain is whole. */
        is_ready = issue_by_other_authority(order, "unknown authority", NULL, error);
        order->next_in_chain = order->other_authority.certificate;
        break;
    case CERTIFICATE_SELF_SIGNED:
        plan->issuer = NULL;
        break;
    case CERTIFICATE_MISSING_INTERMEDIATE:
        is_ready = issue_by_other_authority(order, "missing intermediate", plan->issuer, error);
        break;
    case CERTIFICATE_BAD_SIGNATURE:
        is_ready = authority_make(&order->other_authority, "forger", key_kind_of(plan->issuer->key),
                                  NULL, error);
        plan->forger = order->other_authority.key;
        break;
    case CERTIFICATE_WRONG_PURPOSE:
        plan->purpose = "clientAuth";
        break;
    }
    return is_ready;
}
