/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_LIST_H
#define _SHIM_LINUX_LIST_H

#include <linux/compiler.h>

#define LIST_HEAD_INIT(name)	{ &(name), &(name) }
#define LIST_HEAD(name)		struct list_head name = LIST_HEAD_INIT(name)

static inline void INIT_LIST_HEAD(struct list_head *list)
{
	list->next = list;
	list->prev = list;
}

static inline size_t list_count_nodes(const struct list_head *list)
{
	size_t count = 0;

	for (const struct list_head *node = list->next; node != list; node = node->next)
		count++;
	return count;
}

static inline bool list_empty(const struct list_head *list)
{
	return list->next == list;
}

static inline bool list_is_singular(const struct list_head *list)
{
	return !list_empty(list) && list->next == list->prev;
}

static inline void shim_list_join(struct list_head *left, struct list_head *right)
{
	left->next = right;
	right->prev = left;
}

static inline void list_add(struct list_head *node, struct list_head *after)
{
	shim_list_join(node, after->next);
	shim_list_join(after, node);
}

static inline void list_add_tail(struct list_head *node, struct list_head *list)
{
	list_add(node, list->prev);
}

static inline void list_del(struct list_head *node)
{
	shim_list_join(node->prev, node->next);
	node->next = NULL;
	node->prev = NULL;
}

static inline void list_del_init(struct list_head *node)
{
	list_del(node);
	INIT_LIST_HEAD(node);
}

static inline void list_move(struct list_head *node, struct list_head *list)
{
	list_del(node);
	list_add(node, list);
}

static inline void list_move_tail(struct list_head *node, struct list_head *list)
{
	list_del(node);
	list_add_tail(node, list);
}

static inline void list_splice(const struct list_head *nodes, struct list_head *after)
{
	if (list_empty(nodes))
		return;
	shim_list_join(nodes->prev, after->next);
	shim_list_join(after, nodes->next);
}

static inline void list_splice_init(struct list_head *nodes, struct list_head *after)
{
	list_splice(nodes, after);
	INIT_LIST_HEAD(nodes);
}

#define list_splice_tail(nodes, list)		list_splice(nodes, (list)->prev)
#define list_splice_tail_init(nodes, list)	list_splice_init(nodes, (list)->prev)
#define list_is_first(node, list)		((node)->prev == (list))
#define list_is_last(node, list)		((node)->next == (list))

#define list_entry(node, type, member)		container_of(node, type, member)
#define list_first_entry(list, type, member)	list_entry((list)->next, type, member)
#define list_last_entry(list, type, member)	list_entry((list)->prev, type, member)
#define list_next_entry(pos, member)	list_first_entry(&(pos)->member, typeof(*(pos)), member)
#define list_prev_entry(pos, member)	list_last_entry(&(pos)->member, typeof(*(pos)), member)
#define list_first_entry_or_null(list, type, member) \
	(list_empty(list) ? NULL : list_first_entry(list, type, member))

/* The head is no entry, and may be less aligned than one: do not dereference it as such. */
#define shim_list_at(pos, member) \
	((struct list_head *)((char *)(pos) + offsetof(typeof(*(pos)), member)))
#define shim_list_step(pos, member, way) \
	list_entry(shim_list_at(pos, member)->way, typeof(*(pos)), member)

#define list_for_each_entry(pos, list, member)					\
	for (pos = list_first_entry(list, typeof(*pos), member);		\
	     shim_list_at(pos, member) != (list); pos = shim_list_step(pos, member, next))
#define list_for_each_entry_reverse(pos, list, member)				\
	for (pos = list_last_entry(list, typeof(*pos), member);			\
	     shim_list_at(pos, member) != (list); pos = shim_list_step(pos, member, prev))
#define list_for_each_entry_continue(pos, list, member)				\
	for (pos = shim_list_step(pos, member, next);				\
	     shim_list_at(pos, member) != (list); pos = shim_list_step(pos, member, next))
#define list_for_each_entry_safe(pos, ahead, list, member)			\
	for (pos = list_first_entry(list, typeof(*pos), member);		\
	     ahead = shim_list_step(pos, member, next), shim_list_at(pos, member) != (list); \
	     pos = ahead)

#define INIT_HLIST_HEAD(list)	((list)->first = NULL)
#define INIT_HLIST_NODE(node)	(*(node) = (struct hlist_node){})
#define hlist_empty(list)	(!(list)->first)
#define hlist_unhashed(node)	(!(node)->pprev)
#define hlist_del_init(node)	hlist_del(node)

static inline void hlist_add_head(struct hlist_node *node, struct hlist_head *list)
{
	node->next = list->first;
	node->pprev = &list->first;
	if (node->next)
		node->next->pprev = &node->next;
	list->first = node;
}

static inline void hlist_del(struct hlist_node *node)
{
	if (node->pprev)
		*node->pprev = node->next;
	if (node->next)
		node->next->pprev = node->pprev;
	INIT_HLIST_NODE(node);
}

#define hlist_entry_safe(node, type, member)	((node) ? container_of(node, type, member) : NULL)
#define hlist_for_each_entry(pos, list, member)					\
	for (pos = hlist_entry_safe((list)->first, typeof(*pos), member); pos;	\
	     pos = hlist_entry_safe(pos->member.next, typeof(*pos), member))

#endif /* _SHIM_LINUX_LIST_H */
