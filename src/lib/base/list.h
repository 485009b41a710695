/* A doubly linked list whose links lie inside its items, so that adding one cannot fail. */
#pragma once

#include <stddef.h>

struct list_link {
    struct list_link *previous;
    struct list_link *next;
};

/* Starts zeroed. */
struct list {
    struct list_link *first;
    struct list_link *last;
};

static inline void list_prepend(struct list *list, struct list_link *link)
{
    *link = (struct list_link){ .next = list->first };
    *(list->first ? &list->first->previous : &list->last) = link;
    list->first = link;
}

static inline void list_append(struct list *list, struct list_link *link)
{
    *link = (struct list_link){ .previous = list->last };
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

static inline void list_remove(struct list *list, struct list_link *link)
{
    *(list->first == link ? &list->first : &link->previous->next) = link->next;
    *(list->last == link ? &list->last : &link->next->previous) = link->previous;
}

static inline void *list_item_at(struct list_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The `struct type` that holds the link as its `member`, or NULL. */
#define list_item(link, type, member)                                                              \
    ((struct type *)list_item_at(link, offsetof(struct type, member)))

/* For items whose link is named `link`. The loop's body may remove and free the current item. */
#define list_first(list, type) list_item((list)->first, type, link)
#define list_next(item, type) list_item((item)->link.next, type, link)
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here.
#define LIST_FOR_EACH(item, type, list)                                                            \
    for (struct type *item = list_first(list, type), *next_##item;                                 \
         item && (next_##item = list_next(item, type), 1); item = next_##item)
// NOLINTEND(bugprone-macro-parentheses)
