/* SPDX-License-Identifier: MIT */
/*
 * libyonder: ordered indexes and regions of bytes in other hosts' memory.
 *
 * An open object is a file descriptor, which any number of threads may share.
 * A call that fails returns a negative error number, and leaves a sentence for
 * yonder_error(). <linux/yonder.h> has the limits, the flags, and what each
 * operation and error means.
 */
#ifndef _LIBYONDER_H
#define _LIBYONDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>
#include <linux/yonder.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Why this thread's last failed call failed. Valid until its next call. */
const char *yonder_error(void);

/* The library's version, such as "1.2.3". */
const char *yonder_library_version(void);
int yonder_module_version(struct yonder_version *version);

/* @flags are YONDER_OPEN_*, or zero to read only. Returns the descriptor. */
int yonder_open(const char *name, unsigned int flags);

/* Waits until the writes that @fd holds back are stored; fails if any was lost. */
int yonder_sync(int fd);

/* Closes @fd whatever happens, and returns what yonder_sync() would have. */
int yonder_close(int fd);

/*
 * One operation at a time.
 *
 * yonder_get() sets @value_len, unless that is NULL, to the value's length: on
 * success, and also on -ERANGE, which says that @size is less than that.
 */
int yonder_get(int fd, const void *key, size_t key_len, void *buf, size_t size, size_t *value_len);
int yonder_put(int fd, const void *key, size_t key_len, const void *value, size_t value_len);
int yonder_insert(int fd, const void *key, size_t key_len, const void *value, size_t value_len);
int yonder_replace(int fd, const void *key, size_t key_len, const void *value, size_t value_len);
int yonder_cas(int fd, const void *key, size_t key_len, const void *expected, size_t expected_len,
	       const void *value, size_t value_len);
int yonder_delete(int fd, const void *key, size_t key_len);

/*
 * Batches: prepare an array of operations, add any flags, and submit it.
 *
 * yonder_submit() takes any number, and returns zero once each has its status.
 * If it fails, those that it did not get to have the status -ECANCELED.
 */
int yonder_submit(int fd, struct yonder_op *ops, size_t nr);

/*
 * Runs those gets at the start of a batch that the record cache answers, and returns
 * how many. It never waits for a server. The rest are for yonder_submit().
 */
int yonder_submit_cached(int fd, struct yonder_op *ops, size_t nr);

/*
 * Like yonder_submit(), for puts with no flags. Where many of their keys ascend,
 * they are written a leaf at a time, at a fraction of the cost; and as full leaves
 * where the index has no keys among them. Pass tens of thousands at a time.
 *
 * Returns zero if all were stored. Else it stops, and returns the first error.
 */
int yonder_load(int fd, struct yonder_op *puts, size_t nr);

/* Returns the status of @op and, if that is an error, sets yonder_error(). */
int yonder_op_status(const struct yonder_op *op);

/* A length that does not fit the ABI's 32 bits must stay too long. */
static inline uint32_t yonder_clamp_len(size_t len)
{
	return len < UINT32_MAX ? (uint32_t)len : UINT32_MAX;
}

static inline void yonder_prep(struct yonder_op *op, enum yonder_opcode opcode,
			       const void *key, size_t key_len, const void *value, size_t value_len,
			       const void *aux, size_t aux_len)
{
	memset(op, 0, sizeof(*op));
	op->opcode = (uint8_t)opcode;
	op->key = (uintptr_t)key;
	op->key_len = yonder_clamp_len(key_len);
	op->value = (uintptr_t)value;
	op->value_len = yonder_clamp_len(value_len);
	op->aux = (uintptr_t)aux;
	op->aux_len = yonder_clamp_len(aux_len);
}

static inline void yonder_prep_get(struct yonder_op *op, const void *key, size_t key_len,
				   void *buf, size_t size)
{
	yonder_prep(op, YONDER_OP_GET, key, key_len, NULL, size, NULL, 0);
	op->value = (uintptr_t)buf;
}

static inline void yonder_prep_put(struct yonder_op *op, const void *key, size_t key_len,
				   const void *value, size_t value_len)
{
	yonder_prep(op, YONDER_OP_PUT, key, key_len, value, value_len, NULL, 0);
}

static inline void yonder_prep_insert(struct yonder_op *op, const void *key, size_t key_len,
				      const void *value, size_t value_len)
{
	yonder_prep(op, YONDER_OP_INSERT, key, key_len, value, value_len, NULL, 0);
}

static inline void yonder_prep_replace(struct yonder_op *op, const void *key, size_t key_len,
				       const void *value, size_t value_len)
{
	yonder_prep(op, YONDER_OP_REPLACE, key, key_len, value, value_len, NULL, 0);
}

static inline void yonder_prep_cas(struct yonder_op *op, const void *key, size_t key_len,
				   const void *expected, size_t expected_len,
				   const void *value, size_t value_len)
{
	yonder_prep(op, YONDER_OP_CAS, key, key_len, value, value_len, expected, expected_len);
}

static inline void yonder_prep_delete(struct yonder_op *op, const void *key, size_t key_len)
{
	yonder_prep(op, YONDER_OP_DELETE, key, key_len, NULL, 0, NULL, 0);
}

static inline void yonder_prep_scan(struct yonder_op *op, const void *from, size_t from_len,
				    const void *to, size_t to_len, void *buf, size_t size,
				    uint64_t limit)
{
	yonder_prep(op, YONDER_OP_SCAN, from, from_len, NULL, size, to, to_len);
	op->value = (uintptr_t)buf;
	op->limit = limit;
}

static inline void yonder_prep_count(struct yonder_op *op, const void *from, size_t from_len,
				     const void *to, size_t to_len)
{
	yonder_prep(op, YONDER_OP_COUNT, from, from_len, NULL, 0, to, to_len);
}

/* A key and its value, in a buffer that something else owns. */
struct yonder_item {
	const void *key;
	const void *value;
	size_t key_len;
	size_t value_len;
};

/* Points @item at the record of a scan's buffer at @at, and returns the next. */
static inline const void *yonder_record_read(const void *at, struct yonder_item *item)
{
	const char *bytes = (const char *)at;
	struct yonder_record record;

	memcpy(&record, at, sizeof(record));
	item->key = bytes + sizeof(record);
	item->key_len = record.key_len;
	item->value = bytes + sizeof(record) + record.key_len;
	item->value_len = record.value_len;
	return bytes + YONDER_RECORD_SIZE(record.key_len, record.value_len);
}

/*
 * The keys from @from (inclusive) to @to (exclusive) that begin with @prefix.
 * Whatever is left zero does not restrict, and a NULL range is the whole index.
 */
struct yonder_range {
	const void *from;
	const void *to;
	const void *prefix;
	size_t from_len;
	size_t to_len;
	size_t prefix_len;
	uint64_t limit;		/* most records */
	unsigned int flags;	/* YONDER_OP_REVERSE, _AFTER and _KEYS_ONLY */
};

int yonder_count(int fd, const struct yonder_range *range, uint64_t *count);

/*
 * An iterator copies its range, holds nothing in the kernel, and is for one
 * thread at a time.
 *
 * yonder_iter_next() returns 1 with an item that is valid until the next call,
 * or 0 at the end. After an error, another call resumes where it left off.
 */
struct yonder_iter;

int yonder_iter_open(int fd, const struct yonder_range *range, struct yonder_iter **iter);
int yonder_iter_next(struct yonder_iter *iter, struct yonder_item *item);
void yonder_iter_close(struct yonder_iter *iter);

/* Nonzero if the next yonder_iter_next() will neither wait nor fail. */
int yonder_iter_ready(const struct yonder_iter *iter);

/* Integers as eight bytes of key, which sort as the numbers do. */
static inline void yonder_key_from_u64(void *key, uint64_t n)
{
	unsigned char *bytes = (unsigned char *)key;
	int i;

	for (i = 7; i >= 0; i--, n >>= 8)
		bytes[i] = (unsigned char)n;
}

static inline uint64_t yonder_key_to_u64(const void *key)
{
	const unsigned char *bytes = (const unsigned char *)key;
	uint64_t n = 0;
	int i;

	for (i = 0; i < 8; i++)
		n = n << 8 | bytes[i];
	return n;
}

static inline void yonder_key_from_s64(void *key, int64_t n)
{
	yonder_key_from_u64(key, (uint64_t)n ^ UINT64_C(1) << 63);
}

static inline int64_t yonder_key_to_s64(const void *key)
{
	return (int64_t)(yonder_key_to_u64(key) ^ UINT64_C(1) << 63);
}

/*
 * Takes a lease on the bounds and prefix of @range for this host, or with
 * YONDER_LEASE_NONE gives it up. It outlives @fd.
 */
int yonder_set_lease(int fd, const struct yonder_range *range, enum yonder_lease_mode mode);

/* Waits until this host's write log is empty. Its puts are safe before: this is for measuring. */
int yonder_apply_log(int fd);

/* What this host's operations on the index have cost. */
int yonder_get_stats(int fd, struct yonder_stats *stats);

/* A name such as "round_trips", or NULL past the last counter. */
const char *yonder_counter_name(unsigned int counter);

/* @flags are YONDER_CHECK_*. Succeeds if the check ran: see @report->errors. */
int yonder_index_check(int fd, unsigned int flags, struct yonder_check *report);

/*
 * Regions. The descriptor has pread(), pwrite(), lseek(), fsync() and mmap(), and
 * yonder_sync(), yonder_close() and yonder_get_stats() work on it too.
 *
 * @flags are YONDER_OPEN_WRITE and YONDER_OPEN_SHARED. A @len of zero runs to the
 * end of the region.
 */
int yonder_region_open(const char *name, unsigned int flags);
int yonder_region_size(int fd, uint64_t *size);
int yonder_region_advise(int fd, uint64_t offset, uint64_t len, enum yonder_advice advice);
int yonder_region_flush(int fd, uint64_t offset, uint64_t len);
int yonder_region_refresh(int fd, uint64_t offset, uint64_t len);

/* A name such as "bytes_read", or NULL past the last enum yonder_region_counter. */
const char *yonder_region_counter_name(unsigned int counter);

/*
 * Run @task on the servers that hold the range. @args is NULL, or ends in NULL.
 * @report is NULL, or YONDER_RUN_REPORT_SIZE bytes for a string.
 */
int yonder_region_run(int fd, uint64_t offset, uint64_t len, const char *task,
		      const char *const *args, char *report);

/* Copy a range to the same place in @to. @ferried, or NULL, gets how much came by this host. */
int yonder_region_copy(int from, int to, uint64_t offset, uint64_t len, uint64_t *ferried);

/* Batches on a region move bytes straight to and from registered buffers. */
int yonder_buffer_register(int fd, void *buf, size_t len);
int yonder_buffer_unregister(int fd, void *buf);

/* Like yonder_submit() and yonder_op_status(). */
int yonder_region_submit(int fd, struct yonder_io *ios, size_t nr);
int yonder_io_status(const struct yonder_io *io);

static inline void yonder_prep_io(struct yonder_io *io, enum yonder_io_opcode opcode,
				  uintptr_t addr, size_t len, uint64_t offset)
{
	memset(io, 0, sizeof(*io));
	io->opcode = (uint8_t)opcode;
	io->addr = addr;
	io->len = yonder_clamp_len(len);
	io->offset = offset;
}

static inline void yonder_prep_read(struct yonder_io *io, void *buf, size_t len, uint64_t offset)
{
	yonder_prep_io(io, YONDER_IO_READ, (uintptr_t)buf, len, offset);
}

static inline void yonder_prep_write(struct yonder_io *io, const void *buf, size_t len,
				     uint64_t offset)
{
	yonder_prep_io(io, YONDER_IO_WRITE, (uintptr_t)buf, len, offset);
}

/* @old, in a registered buffer, gets what the word at @offset was. */
static inline void yonder_prep_compare_swap(struct yonder_io *io, uint64_t *old, uint64_t offset,
					    uint64_t expected, uint64_t value)
{
	yonder_prep_io(io, YONDER_IO_CAS, (uintptr_t)old, sizeof(*old), offset);
	io->compare = expected;
	io->operand = value;
}

static inline void yonder_prep_fetch_add(struct yonder_io *io, uint64_t *old, uint64_t offset,
					 uint64_t addend)
{
	yonder_prep_io(io, YONDER_IO_ADD, (uintptr_t)old, sizeof(*old), offset);
	io->operand = addend;
}

/*
 * Make @sqe run a batch of up to YONDER_BATCH_MAX in the background. Set its
 * user_data afterwards. The completion's result is what submitting would return.
 */
struct io_uring_sqe;

void yonder_prep_uring(struct io_uring_sqe *sqe, int fd, struct yonder_op *ops, unsigned int nr);
void yonder_prep_region_uring(struct io_uring_sqe *sqe, int fd, struct yonder_io *ios,
			      unsigned int nr);

/*
 * The pool. None of these takes a descriptor. @kind is an enum yonder_kind, or
 * zero for any. Those that list return how many entries they give, and an array
 * that they allocate is the caller's to free().
 */
int yonder_server_add(const char *addr);
int yonder_server_remove(const char *addr);
int yonder_server_list(struct yonder_server_info **servers);

/* Remove a server that is down, and give up what it holds. It must really be off. */
int yonder_server_force_remove(const char *addr);

/* The servers that were lost with objects. The pool remembers them until that is accepted. */
int yonder_loss_list(struct yonder_server_info **servers);
int yonder_loss_accept(void);

/* Load/store access, as struct yonder_server_store says. @path is the store, as seen here. */
int yonder_server_attach(const char *addr, const char *path);
int yonder_server_detach(const char *addr);
int yonder_server_release(const char *addr, const char *host);

/*
 * Move everything off a server, so that it can be stopped; or have it lend @size,
 * moving what does not fit. -ENOSPC, before anything has moved, if the others have
 * no room. @progress may be NULL. It is called between moves, with bytes, and
 * stops them by returning nonzero, which gives -ECANCELED.
 */
typedef int yonder_progress_fn(uint64_t moved, uint64_t total, void *arg);
int yonder_server_drain(const char *addr, yonder_progress_fn *progress, void *arg);
int yonder_server_resize(const char *addr, uint64_t size, yonder_progress_fn *progress, void *arg);

/*
 * Move segments from the fuller servers to the emptier, until the pool is even.
 * @progress, unless NULL, is called after each step, and @step->move is what that
 * has moved. If it returns other than zero, the call stops with ECANCELED.
 */
typedef int yonder_rebalance_fn(const struct yonder_rebalance *step, void *arg);
int yonder_server_rebalance(yonder_rebalance_fn *progress, void *arg);

/* Makes an index that only the caller may use. @on is the one server to hold it, or NULL. */
int yonder_index_create(const char *name, const char *on, enum yonder_lease_policy policy);

/*
 * Makes a region that only the caller may use. @flags is YONDER_CREATE_SWAP or zero.
 * @apart_from, a region to keep off, may be NULL.
 */
int yonder_region_create(const char *name, uint64_t size, const char *on, const char *apart_from,
			 unsigned int flags);

/* Grow a region. A size below the one that it has gives -EINVAL. */
int yonder_region_resize(const char *name, uint64_t size);

/* The same, but a smaller size cuts the rest off. The region must then be open nowhere. */
int yonder_region_shrink(const char *name, uint64_t size);

/* Create an object with @mode, less the umask, as open(2) does a file. */
int yonder_index_create_mode(const char *name, const char *on, enum yonder_lease_policy policy,
			     mode_t mode);
int yonder_region_create_mode(const char *name, uint64_t size, const char *on,
			      const char *apart_from, unsigned int flags, mode_t mode);

int yonder_object_drop(const char *name, unsigned int kind);

/*
 * While a server is down the list may lack objects. That sets @partial, and
 * yonder_error() names the server; or, if @partial is NULL, fails with EHOSTDOWN.
 */
int yonder_object_list(unsigned int kind, struct yonder_object_info **objects, bool *partial);

int yonder_object_stat(const char *name, unsigned int kind, struct yonder_object_info *info);
int yonder_object_shares(const char *name, struct yonder_share **shares);
int yonder_object_holders(const char *name, struct yonder_holder **holders);

/* As for files: an id of -1 stays as it is. */
int yonder_object_chmod(const char *name, mode_t mode);
int yonder_object_chown(const char *name, uid_t uid, gid_t gid);

/*
 * Regions as block devices. Attaching returns the N of /dev/yonderN. @flags is
 * YONDER_DISK_READ_ONLY or zero, and @timeout in seconds, or zero to wait on.
 */
int yonder_disk_attach(const char *region, unsigned int flags, unsigned int timeout);
int yonder_disk_detach(const char *region);
/* Detach a disk even if it is in use, failing the requests that wait; see YONDER_DISK_FORCE. */
int yonder_disk_force_detach(const char *region);
int yonder_disk_list(struct yonder_disk_info **disks);

#ifdef __cplusplus
}
#endif

#endif /* _LIBYONDER_H */
