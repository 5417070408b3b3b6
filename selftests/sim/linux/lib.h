/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel's small helpers: bits, counts, per-CPU data, pages, strings and logs. */
#ifndef _SIM_LINUX_LIB_H
#define _SIM_LINUX_LIB_H

#include <ctype.h>

#define MSEC_PER_SEC		1000L
#define BITS_PER_LONG_LONG	64
#define __GFP_NOFAIL		0U
#define __init
#define __exit
#define __ro_after_init
#define __user
#define IS_ENABLED(option)	0
#define BITS_PER_TYPE(type)	(sizeof(type) * BITS_PER_BYTE)
#define PTR_ERR_OR_ZERO(ptr)	(IS_ERR(ptr) ? (int)PTR_ERR(ptr) : 0)
#define do_div(x, by)		({ u32 rest = (x) % (by); (x) /= (by); rest; })
#define le32_add_cpu(word, by)	(*(word) = cpu_to_le32(le32_to_cpu(*(word)) + (by)))
#define min_not_zero(x, y)	(!(x) ? (y) : !(y) ? (x) : min(x, y))
#define mul_u64_u64_div_u64(x, y, by)	((u64)((__uint128_t)(x) * (y) / (by)))
#define le64_to_cpus(word)	(*(word) = le64_to_cpu(*(word)))

/* Only one thread runs at a time, and it is not preempted in the middle of these. */
#define set_bit				__set_bit
#define clear_bit			__clear_bit
#define clear_bit_unlock		__clear_bit
#define __test_and_clear_bit		test_and_clear_bit
#define test_and_set_bit		__test_and_set_bit
#define test_and_set_bit_lock		__test_and_set_bit
#define assign_bit(nr, map, on)		((on) ? set_bit(nr, map) : clear_bit(nr, map))
#define smp_mb__after_atomic		smp_mb
#define atomic_read_acquire		atomic_read
#define atomic_long_read_acquire	atomic_long_read
#define atomic_dec_return(v)		atomic_sub_return(1, v)
#define atomic_fetch_or(bits, v)	__atomic_fetch_or(&(v)->counter, bits, __ATOMIC_SEQ_CST)

static inline bool test_and_clear_bit(unsigned long nr, unsigned long *map)
{
	bool was = test_bit(nr, map);

	clear_bit(nr, map);
	return was;
}

static inline void bitmap_from_arr64(unsigned long *map, const u64 *words, unsigned int bits)
{
	memcpy(map, words, BITS_TO_LONGS(bits) * sizeof(*map));
	if (bits % BITS_PER_LONG)
		map[BIT_WORD(bits)] &= BIT_MASK(bits) - 1;
}

typedef struct {
	unsigned int refs;
} refcount_t;

struct kref {
	refcount_t refcount;
};

#define refcount_inc(count)	((void)WARN_ON(!(count)->refs++))
#define refcount_dec(count)	((void)WARN_ON(!--(count)->refs))
#define kref_init(kref)		((kref)->refcount.refs = 1)
#define kref_get(kref)		refcount_inc(&(kref)->refcount)

static inline void kref_put(struct kref *kref, void (*release)(struct kref *kref))
{
	WARN_ON(!kref->refcount.refs);
	if (!--kref->refcount.refs)
		release(kref);
}

/* The copies of per-CPU data lie this far apart. */
#define PERCPU_STRIDE	1024

#define alloc_percpu(type) ({					\
	BUILD_BUG_ON(sizeof(type) > PERCPU_STRIDE);		\
	(type *)kcalloc(SHIM_CPUS, PERCPU_STRIDE, GFP_KERNEL);	\
})
#define free_percpu		kfree
#define per_cpu_ptr(ptr, cpu)	((typeof(ptr))((char *)(ptr) + (cpu) * PERCPU_STRIDE))
#define this_cpu_ptr(ptr)	per_cpu_ptr(ptr, shim_cpu())
#define this_cpu_add(var, by)	(*this_cpu_ptr(&(var)) += (by))
#define this_cpu_inc(var)	this_cpu_add(var, 1)
#define this_cpu_dec(var)	this_cpu_add(var, -1)
#define num_online_cpus()	SHIM_CPUS

/* A page is known by its address. */
struct page;

#define __vmalloc(size, gfp)	((void)(gfp), machine_aligned_alloc(PAGE_SIZE, size))
#define vfree			kfree
#define vmalloc_to_page(ptr)	virt_to_page(ptr)
#define virt_to_page(ptr)	((struct page *)ALIGN_DOWN((uintptr_t)(ptr), PAGE_SIZE))

void list_sort(void *arg, struct list_head *list,
	       int (*compare)(void *arg, const struct list_head *a, const struct list_head *b));
void get_random_bytes(void *bytes, size_t len);
long strscpy(char *to, const char *from, size_t size);
long strscpy_pad(char *to, const char *from, size_t size);
/* These know %pe, %pI4, %pISpc and %*pE. */
int kernel_vsnprintf(char *text, size_t size, const char *format, va_list args);
int kernel_snprintf(char *text, size_t size, const char *format, ...);
void printk(const char *format, ...);

#define vsnprintf			kernel_vsnprintf
#define snprintf			kernel_snprintf
#define strnstr(text, part, len)	memmem(text, len, part, strlen(part))
#define memzero_explicit		explicit_bzero
#define wait_for_random_bytes()		0
#define string_get_size(size, block, units, text, len) \
	snprintf(text, len, "%llu B", (u64)(size) * (block))

#define pr_err			printk
#define pr_warn			printk
#define pr_notice		printk
#define pr_info			printk
#define pr_debug		printk
#define pr_err_ratelimited	printk
#define pr_warn_ratelimited	printk
#define pr_notice_ratelimited	printk
#define pr_info_ratelimited	printk

#endif /* _SIM_LINUX_LIB_H */
