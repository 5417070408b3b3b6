/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_ATOMIC_H
#define _SHIM_LINUX_ATOMIC_H

#include <linux/compiler.h>

#define smp_mb()			__atomic_thread_fence(__ATOMIC_SEQ_CST)
#define smp_rmb()			__atomic_thread_fence(__ATOMIC_ACQUIRE)
#define smp_wmb()			__atomic_thread_fence(__ATOMIC_RELEASE)
#define smp_load_acquire(ptr)		__atomic_load_n(ptr, __ATOMIC_ACQUIRE)
#define smp_store_release(ptr, value)	__atomic_store_n(ptr, value, __ATOMIC_RELEASE)
#define xchg(ptr, value)		__atomic_exchange_n(ptr, value, __ATOMIC_SEQ_CST)
#define cmpxchg(ptr, old, value)	__sync_val_compare_and_swap(ptr, old, value)
#define try_cmpxchg(ptr, old, value) \
	__atomic_compare_exchange_n(ptr, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)

#define ATOMIC_INIT(value)	{ value }
#define ATOMIC64_INIT		ATOMIC_INIT

#define SHIM_ATOMIC(name, name_t, type)							\
typedef struct { type counter; } name_t;						\
static inline type name##_read(const name_t *v) { return READ_ONCE(v->counter); }	\
static inline void name##_set(name_t *v, type to) { WRITE_ONCE(v->counter, to); }	\
static inline type name##_add_return(type by, name_t *v)				\
{ return __atomic_add_fetch(&v->counter, by, __ATOMIC_SEQ_CST); }			\
static inline type name##_sub_return(type by, name_t *v) { return name##_add_return(-by, v); } \
static inline type name##_inc_return(name_t *v) { return name##_add_return(1, v); }	\
static inline void name##_add(type by, name_t *v) { name##_add_return(by, v); }	\
static inline void name##_sub(type by, name_t *v) { name##_add_return(-by, v); }	\
static inline void name##_inc(name_t *v) { name##_add(1, v); }			\
static inline void name##_dec(name_t *v) { name##_sub(1, v); }			\
static inline bool name##_dec_and_test(name_t *v) { return !name##_sub_return(1, v); } \
static inline type name##_xchg(name_t *v, type to) { return xchg(&v->counter, to); }	\
static inline bool name##_try_cmpxchg(name_t *v, type *old, type to)			\
{ return try_cmpxchg(&v->counter, old, to); }

SHIM_ATOMIC(atomic, atomic_t, int)
SHIM_ATOMIC(atomic64, atomic64_t, s64)
SHIM_ATOMIC(atomic_long, atomic_long_t, long)

#endif /* _SHIM_LINUX_ATOMIC_H */
