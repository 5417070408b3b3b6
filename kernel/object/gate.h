/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Every object has a gate, which is a reader-writer lock with cheap readers. Verbs
 * are posted from inside it, and what they depend on (connections, segments, leases)
 * is taken away only while it is shut and empty. So code inside needs no references
 * and no locks to use those, and must not wait for anything that shuts the gate.
 */
#ifndef _YONDER_OBJECT_GATE_H
#define _YONDER_OBJECT_GATE_H

#include <linux/types.h>

struct yonder_link;
struct yonder_object;

int yonder_gate_init(struct yonder_object *object);

/*
 * Enter the gate once the object is open at its home on a valid link, which is put
 * in @home. Fails with -ETIMEDOUT, -EINTR or the object's error. Does not nest.
 */
int yonder_object_enter(struct yonder_object *object, u64 deadline, struct yonder_link **home);
/* Enter a gate that YONDER_OBJECT_EXCLUSIVE keeps all other tasks out of. */
int yonder_object_enter_exclusive(struct yonder_object *object, u64 deadline);
/* Enter the gate and return the home's link, or NULL if that would wait. Does not sleep. */
struct yonder_link *yonder_object_try_enter(struct yonder_object *object);
/* Make the next opening of the gate an event, for work that tries to enter and cannot sleep. */
void yonder_gate_watch(struct yonder_object *object);
/* Leave the gate. The caller keeps the object's memory alive until this has returned. */
void yonder_object_leave(struct yonder_object *object);

/* Shut the gate, wait until it is empty, and take the object's mutex. */
void yonder_object_shut_gate(struct yonder_object *object);
/* Like yonder_object_shut_gate(), but may give -ETIMEDOUT or -EINTR with nothing done. */
int yonder_object_shut_gate_killable(struct yonder_object *object, u64 deadline);
/* Release the object's mutex and open the gate. */
void yonder_object_open_gate(struct yonder_object *object);

/*
 * Any context may leave the gate for the task that entered it. Lockdep has to be
 * told: the task disowns its entry, and the other context adopts it before leaving.
 */
#ifdef CONFIG_LOCKDEP
void yonder_gate_disown(struct yonder_object *object);
void yonder_gate_adopt(struct yonder_object *object);
void yonder_gate_assert_entered(struct yonder_object *object);
void yonder_gate_assert_outside(struct yonder_object *object);
void yonder_gate_assert_shut(struct yonder_object *object);
#else
static inline void yonder_gate_disown(struct yonder_object *object) {}
static inline void yonder_gate_adopt(struct yonder_object *object) {}
static inline void yonder_gate_assert_entered(struct yonder_object *object) {}
static inline void yonder_gate_assert_outside(struct yonder_object *object) {}
static inline void yonder_gate_assert_shut(struct yonder_object *object) {}
#endif

#endif /* _YONDER_OBJECT_GATE_H */
