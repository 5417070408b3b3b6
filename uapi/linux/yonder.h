/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * The ioctl interface of /dev/yonder.
 *
 * A fresh descriptor can manage servers and objects. YONDER_IOC_OPEN binds it
 * to one object for the rest of its life, after which any number of threads
 * may submit batches on it:
 *
 *	struct yonder_open open = { .name = "users", .kind = YONDER_KIND_INDEX };
 *	struct yonder_op op = {
 *		.opcode = YONDER_OP_GET,
 *		.key = (uintptr_t)"ada", .key_len = 3,
 *		.value = (uintptr_t)buf, .value_len = sizeof(buf),
 *	};
 *	struct yonder_submit submit = { .ops = (uintptr_t)&op, .nr = 1 };
 *
 *	ioctl(fd, YONDER_IOC_OPEN, &open);
 *	ioctl(fd, YONDER_IOC_SUBMIT, &submit);
 *
 * Structures have one layout for 32-bit and 64-bit programs. Addresses are
 * __u64, strings end in NUL, and reserved fields and unknown flags must be
 * zero (EINVAL).
 */
#ifndef _UAPI_LINUX_YONDER_H
#define _UAPI_LINUX_YONDER_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define YONDER_ABI_VERSION	1

#define YONDER_KEY_MAX		512
#define YONDER_VALUE_MAX	(1 << 20)
#define YONDER_BATCH_MAX	4096
#define YONDER_PUTS_MAX		65536
#define YONDER_LOAD_MAX		(2 << 20)
#define YONDER_NAME_MAX		63
#define YONDER_SERVERS_MAX	64
#define YONDER_DEFAULT_PORT	9663

/* Room for "192.0.2.7:9663" or "[2001:db8::7]:9663". */
#define YONDER_ADDR_SIZE	64
#define YONDER_WHY_SIZE		192

/**
 * enum yonder_opcode - what an operation on an index does
 * @YONDER_OP_GET: Copy the value of @key to @value; @result_len is its length.
 *	ENOENT if absent. ERANGE if it is longer than @value_len, and then
 *	@result_len is the size needed.
 * @YONDER_OP_PUT: Store @value under @key.
 * @YONDER_OP_INSERT: The same if @key is absent, else EEXIST.
 * @YONDER_OP_REPLACE: The same if @key is present, else ENOENT.
 * @YONDER_OP_CAS: The same if @key now holds exactly @aux. ENOENT if it is
 *	absent, ESTALE if it holds anything else.
 * @YONDER_OP_DELETE: Remove @key. ENOENT if absent.
 * @YONDER_OP_SCAN: Fill @value with a struct yonder_record for each key from
 *	@key (inclusive) to @aux (exclusive), at most @limit of them. A bound of
 *	length zero, or a @limit of zero, is none. @count records take
 *	@result_len bytes. ERANGE if not even the first fits, and then
 *	@result_len is the size that it needs.
 *
 *	YONDER_RESULT_MORE says that the scan stopped before the end of the
 *	range. To resume, pass the last key returned as @key, with
 *	YONDER_OP_AFTER; or, going in reverse, as @aux.
 * @YONDER_OP_COUNT: Set @count to the number of keys that such a scan would
 *	return, given all the room it wants.
 * @YONDER_OP_LOAD: Store new records as whole leaves, all at one instant. @value
 *	holds up to YONDER_LOAD_MAX bytes of them, laid out as by a scan, with keys
 *	that ascend (else EINVAL). @key is unused. It takes the first @count, which
 *	are @result_len bytes. That is none unless the index has no keys among
 *	enough of them to fill half a leaf: put some, and then try again. After
 *	ECOMM, any number from the first on may have been stored. It must be the
 *	only operation of its batch (else EINVAL).
 */
enum yonder_opcode {
	YONDER_OP_GET = 1,
	YONDER_OP_PUT,
	YONDER_OP_INSERT,
	YONDER_OP_REPLACE,
	YONDER_OP_CAS,
	YONDER_OP_DELETE,
	YONDER_OP_SCAN,
	YONDER_OP_COUNT,
	YONDER_OP_LOAD,
};

/* Run once the operation before this one has succeeded; else ECANCELED. */
#define YONDER_OP_LINKED	(1 << 0)
/* Scans: go from the upper bound down. */
#define YONDER_OP_REVERSE	(1 << 1)
/* Scans and counts: the lower bound is exclusive. */
#define YONDER_OP_AFTER		(1 << 2)
/* Scans: leave the values out, so that each value_len is zero. */
#define YONDER_OP_KEYS_ONLY	(1 << 3)

#define YONDER_RESULT_MORE	(1 << 0)

/**
 * struct yonder_op - one operation of a batch
 * @opcode: an enum yonder_opcode, which says what the other fields mean
 * @flags: YONDER_OP_* flags
 * @reserved: zero
 * @key_len: 1 to YONDER_KEY_MAX
 * @value_len: length of a value to store, or size of a buffer to fill
 * @aux_len: length of @aux
 * @key: address of the key
 * @value: address of the value or buffer
 * @aux: address of the expected value, or of the upper bound
 * @limit: most records to scan or count
 * @status: out: zero or a negative error number
 * @result_len: out: bytes stored at @value, or needed there
 * @count: out: records scanned, counted or loaded
 * @result_flags: out: YONDER_RESULT_* flags
 * @reserved2: zero
 *
 * Besides those of its opcode, any operation can end with:
 *
 * EINVAL	unknown opcode or flag, or an empty key
 * E2BIG	a key or value past its limit
 * EFAULT	a bad address
 * EBADF	a write on a read-only descriptor
 * ENOSPC	the pool is full
 * ENOMEM	this host is out of memory, or the servers' hosts are
 * EOPNOTSUPP	a write needs a NIC's atomics: see enum yonder_test_result
 * ETIMEDOUT	a server, lock or lease stayed out of reach for io_timeout
 * EIO		the data was on a server that has lost it
 * EIDRM	the index has been dropped
 * EUCLEAN	remote memory is corrupt
 * ECOMM	outcome unknown: the connection broke with the write in flight
 *
 * A write that ends with any error but ECOMM has changed nothing.
 */
struct yonder_op {
	__u8	opcode;
	__u8	flags;
	__u16	reserved;
	__u32	key_len;
	__u32	value_len;
	__u32	aux_len;
	__u64	key;
	__u64	value;
	__u64	aux;
	__u64	limit;
	__s32	status;
	__u32	result_len;
	__u64	count;
	__u32	result_flags;
	__u32	reserved2;
};

/* What a scan returns: this header, the key, the value, zeros up to 8 bytes. */
struct yonder_record {
	__u32	key_len;
	__u32	value_len;
};

#define YONDER_RECORD_SIZE(key_len, value_len) \
	((sizeof(struct yonder_record) + (key_len) + (value_len) + 7) & ~(size_t)7)

/* The operations are struct yonder_io, for a region. */
#define YONDER_SUBMIT_REGION	(1U << 31)

/**
 * struct yonder_submit - a batch
 * @ops: address of an array of struct yonder_op, unless @flags says otherwise
 * @nr: its length, at most YONDER_BATCH_MAX (else E2BIG)
 * @flags: zero or YONDER_SUBMIT_REGION
 *
 * The operations advance together. Those on one key apply in order; others, and
 * scans, are ordered by YONDER_OP_LINKED alone. A batch is no transaction. A
 * buffer that one operation fills must not overlap what another reads.
 *
 * The ioctl returns zero once each operation has its status. It fails with
 * EFAULT if @ops cannot be read and written, and with EBADFD on a descriptor
 * that is not bound to an object of their kind. Only a fatal signal interrupts
 * it. By the time that the process is reaped, each write has landed or never will.
 *
 * To run a batch in the background, give io_uring an IORING_OP_URING_CMD with
 * YONDER_IOC_SUBMIT as its cmd_op and this structure as its cmd. The result is
 * the ioctl's. Until then, all that the batch points to must stay in place.
 *
 * Some kernels, such as Linux 6.12, keep nothing but the cmd_op of a command that is
 * linked behind another request, which then fails with ECANCELED. To prevent that, give
 * it IOSQE_ASYNC, which costs a worker, or have libyonder prepare it.
 */
struct yonder_submit {
	__u64	ops;
	__u32	nr;
	__u32	flags;
};

/**
 * enum yonder_io_opcode - what an operation on a region does
 * @YONDER_IO_READ: Copy @len bytes at @offset to @addr.
 * @YONDER_IO_WRITE: Copy them the other way.
 * @YONDER_IO_CAS: If the 64-bit word at @offset is @compare, make it @operand.
 *	Either way the status is zero, and @addr gets what the word was.
 * @YONDER_IO_ADD: Add @operand to that word; @addr gets what it was.
 */
enum yonder_io_opcode {
	YONDER_IO_READ = 1,
	YONDER_IO_WRITE,
	YONDER_IO_CAS,
	YONDER_IO_ADD,
};

/*
 * Start this operation, and those after it, once all before it have succeeded.
 * If one has failed, they end with ECANCELED.
 */
#define YONDER_IO_BARRIER	(1 << 0)

#define YONDER_IO_LEN_MAX	(1 << 30)

/**
 * struct yonder_io - one operation of a batch on a region
 * @opcode: an enum yonder_io_opcode
 * @flags: YONDER_IO_* flags
 * @reserved: zero
 * @len: at most YONDER_IO_LEN_MAX; 8 for an atomic
 * @offset: in the region; for an atomic, a multiple of 8
 * @addr: of @len bytes within one registered buffer; aligned like @offset
 * @compare: for YONDER_IO_CAS
 * @operand: for either atomic
 * @status: out: zero or a negative error number
 * @reserved2: zero
 *
 * The operations of a batch have no order but for YONDER_IO_BARRIER. What one
 * has written is visible to every host when it ends. It can end with:
 *
 * EINVAL	unknown opcode or flag, or a misaligned atomic
 * E2BIG	@len is past its limit
 * ERANGE	it reaches past the end of the region
 * EFAULT	@addr is in no buffer that this process has registered
 * EBADF	a write or an atomic on a read-only descriptor
 * EPERM	the same on a range that is immutable
 * EOPNOTSUPP	an atomic needs a NIC's atomics: see enum yonder_test_result
 * ETIMEDOUT	a server stayed out of reach for io_timeout
 * EIO		the bytes were on a server that has lost them
 * ESTALE	this host was cut off, and another has opened the region to write since
 * ECOMM	outcome unknown: the connection broke with an atomic, or a write in
 *		shared-write mode, in flight
 *
 * After any of the last four, part of a write may have been done.
 */
struct yonder_io {
	__u8	opcode;
	__u8	flags;
	__u16	reserved;
	__u32	len;
	__u64	offset;
	__u64	addr;
	__u64	compare;
	__u64	operand;
	__s32	status;
	__u32	reserved2;
};

#define YONDER_BUFFERS_MAX	1024

/*
 * Memory that batches on this descriptor use with no copy. It stays pinned, and
 * counts against RLIMIT_MEMLOCK (ENOMEM), until it is unregistered by its @addr
 * or the descriptor is closed. It must be writable, and anonymous, tmpfs or
 * hugetlbfs memory (EFAULT), and overlap no other buffer (EEXIST).
 */
struct yonder_buffer {
	__u64	addr;
	__u64	len;
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

/**
 * enum yonder_advice - how this host will use a range of a region
 * @YONDER_ADVICE_NORMAL: Forget earlier advice.
 * @YONDER_ADVICE_IMMUTABLE: Nobody writes it. A refresh keeps its cached pages,
 *	and the writes that it binds fail with EPERM or SIGBUS.
 * @YONDER_ADVICE_READ_ONCE: Read ahead, and drop pages once they have been read.
 * @YONDER_ADVICE_SEQUENTIAL: Read far ahead from the first access.
 * @YONDER_ADVICE_RANDOM: Fetch only the pages asked for.
 * @YONDER_ADVICE_WILL_NEED: Start fetching it now. Earlier advice stays.
 * @YONDER_ADVICE_OVERWRITE: Its contents are not wanted: the first write to each
 *	page that is not cached fetches nothing, and zeroes the rest of that page.
 */
enum yonder_advice {
	YONDER_ADVICE_NORMAL,
	YONDER_ADVICE_IMMUTABLE,
	YONDER_ADVICE_READ_ONCE,
	YONDER_ADVICE_SEQUENTIAL,
	YONDER_ADVICE_RANDOM,
	YONDER_ADVICE_WILL_NEED,
	YONDER_ADVICE_OVERWRITE,
};

/*
 * A range of a region, to advise on, flush or refresh. ERANGE if it reaches past
 * the end. This host's writable descriptors share their advice, until the region
 * is open here no more. That of a read-only descriptor is its own.
 * IMMUTABLE and OVERWRITE cover only the pages that lie wholly in the range, and
 * the rest all that it touches. OVERWRITE takes a writable descriptor (EBADF),
 * and ends when that descriptor and its mappings are gone.
 */
struct yonder_span {
	__u64	offset;
	__u64	len;			/* zero: to the end */
	__u32	advice;			/* enum yonder_advice; else zero */
	__u32	reserved;
	char	why[YONDER_WHY_SIZE];
};

#define YONDER_RUN_ARGS_SIZE	512
#define YONDER_RUN_REPORT_SIZE	1024

/**
 * struct yonder_run_task - a task, to run on the servers of a region
 * @task: "fill", "checksum", or one that the servers' operator has added
 * @offset: of the range to run it on
 * @len: zero: to the end
 * @args_len: bytes in @args
 * @reserved: zero
 * @args: the task's arguments, each with its NUL
 * @report: out: what it has found
 * @why: out
 *
 * The task sees all that this host has written, and every host sees what the task
 * writes as it does a batch's. Besides the last four errors of struct yonder_io:
 *
 * ENOENT	a server has no such task
 * ENOEXEC	it cannot be loaded, or the servers have different versions of it
 * EINVAL	it refuses the arguments
 * ERANGE	the range reaches past the end of the region
 * EBADF	it writes, and the descriptor is read-only
 * EPERM	it writes, and the range is immutable
 * EREMOTEIO	it failed, or crashed
 * ETIME	it hung, and was killed
 *
 * The first six are found before anything is written, unless the task
 * is replaced meanwhile. Only a fatal signal interrupts a run.
 */
struct yonder_run_task {
	char	task[YONDER_NAME_MAX + 1];
	__u64	offset;
	__u64	len;
	__u32	args_len;
	__u32	reserved[5];
	char	args[YONDER_RUN_ARGS_SIZE];
	char	report[YONDER_RUN_REPORT_SIZE];
	char	why[YONDER_WHY_SIZE];
};

/*
 * Copy a range of the region that descriptor @source is bound to, to the same place
 * in this one. It is a task, and fails like one. Bytes whose two places are on
 * different servers go through this host.
 */
struct yonder_copy_range {
	__s32	source;
	__u32	reserved;
	__u64	offset;
	__u64	len;			/* zero: to the end of the source */
	__u64	ferried;		/* out: bytes that went through this host */
	__u64	reserved2[2];
	char	why[YONDER_WHY_SIZE];
};

enum yonder_kind {
	YONDER_KIND_INDEX = 1,
	YONDER_KIND_REGION,
};

#define YONDER_OPEN_WRITE	(1 << 0)
/*
 * Let this descriptor hold puts back. They count as acknowledged, and are sure
 * to be visible to other descriptors, only once YONDER_IOC_SYNC has succeeded.
 */
#define YONDER_OPEN_WRITE_BACK	(1 << 1)
/*
 * A region is open on one host that writes or on many that read; EBUSY names a
 * host that is in the way. With this flag it is open on any number that all give
 * the flag, and they flush and refresh their caches themselves.
 */
#define YONDER_OPEN_SHARED	(1 << 2)

/*
 * Each management request ends in @why, where a failure leaves a sentence that
 * names its cause, or an empty string if the error number says it all.
 */
struct yonder_open {
	char	name[YONDER_NAME_MAX + 1];
	__u32	kind;			/* enum yonder_kind */
	__u32	flags;			/* YONDER_OPEN_* */
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

enum yonder_lease_policy {
	YONDER_LEASES_AUTO,		/* hosts get what their use allows */
	YONDER_LEASES_MANUAL,		/* shared, but for ranges asked for */
	YONDER_LEASES_OFF,		/* always shared */
};

enum yonder_lease_mode {
	YONDER_LEASE_NONE,
	YONDER_LEASE_SHARED,
	YONDER_LEASE_READ,
	YONDER_LEASE_EXCLUSIVE,
};

/* Take the keys from @from up to @to for this host, or with NONE give them up. */
struct yonder_lease {
	__u64	from;
	__u64	to;
	__u32	from_len;		/* zero: no lower bound */
	__u32	to_len;			/* zero: no upper bound */
	__u32	mode;			/* enum yonder_lease_mode */
	__u32	reserved;
	char	why[YONDER_WHY_SIZE];
};

/*
 * What the batches of this host have cost on one index. New counters are added
 * at the end.
 */
enum yonder_counter {
	YONDER_STAT_GETS,
	YONDER_STAT_PUTS,		/* with inserts, replaces and swaps */
	YONDER_STAT_DELETES,
	YONDER_STAT_SCANS,		/* with counts */
	YONDER_STAT_ROUND_TRIPS,
	YONDER_STAT_VERBS,
	YONDER_STAT_BYTES_READ,
	YONDER_STAT_BYTES_WRITTEN,
	YONDER_STAT_RETRIES,		/* stale routes and torn reads */
	YONDER_STAT_LOCK_WAITS,		/* behind another operation of this host */
	YONDER_STAT_LOCK_RETRIES,	/* behind another host */
	YONDER_STAT_HANDOVERS,
	YONDER_STAT_COMBINED,		/* writes that rode on another's WRITE */
	YONDER_STAT_INNER_HITS,
	YONDER_STAT_INNER_MISSES,
	YONDER_STAT_LEAF_HITS,
	YONDER_STAT_LEAF_MISSES,
	YONDER_STAT_SPLITS,
	YONDER_STAT_RESHAPES,		/* leaves rehashed, where that spared a split */
	YONDER_STAT_MERGES,
	YONDER_STAT_RECALLS,
	YONDER_STAT_OFFLOADED,		/* reads of leaves that a server did instead */
	YONDER_STAT_OFFLOADABLE,	/* and those that one could have */
	YONDER_STAT_ATOMICS,		/* of the verbs, by the NIC or served */
	YONDER_STAT_LOGGED,		/* writes that went to the write log */
	YONDER_STAT_REPLAYED,		/* keys written from a log that was left behind */
	YONDER_STAT_RECORD_HITS,	/* of the leaf hits, gets that the record cache answered */
	YONDER_STAT_NR
};

/* The same for a region, since this host opened it. */
enum yonder_region_counter {
	YONDER_REGION_STAT_SIZE,	/* now, in bytes */
	YONDER_REGION_STAT_READS,	/* transfers, each within one stripe */
	YONDER_REGION_STAT_WRITES,
	YONDER_REGION_STAT_ATOMICS,
	YONDER_REGION_STAT_BYTES_READ,
	YONDER_REGION_STAT_BYTES_WRITTEN,
	YONDER_REGION_STAT_DOORBELLS,
	YONDER_REGION_STAT_FLUSHES,
	YONDER_REGION_STAT_RETRIES,	/* transfers cut off by a broken connection */
	YONDER_REGION_STAT_ERRORS,	/* transfers that failed */
	YONDER_REGION_STAT_PAGES_READ,	/* into the page cache */
	YONDER_REGION_STAT_PAGES_WRITTEN,
	YONDER_REGION_STAT_PAGES_SPARED,	/* a fetch, by YONDER_ADVICE_OVERWRITE */
	YONDER_REGION_STAT_PAGES_KEPT,	/* by a refresh, as immutable */
	YONDER_REGION_STAT_PAGES_DROPPED,	/* after being read once */
	YONDER_REGION_STAT_PAGES_CACHED,	/* now */
	YONDER_REGION_STAT_BYTES_COPIED,	/* to and from attached stores, with no verb */
	YONDER_REGION_STAT_PAGES_MAPPED,	/* of attached stores, by faults */
	YONDER_REGION_STAT_NR
};

#define YONDER_STAT_SLOTS	64

struct yonder_stats {
	__u64	counter[YONDER_STAT_SLOTS];
};

enum yonder_records_part {
	YONDER_RECORDS_SETS,
	YONDER_RECORDS_HEAP,
	YONDER_RECORDS_HINTS,		/* the only one that may be mapped for writing */
	YONDER_RECORDS_CLOCK,
	YONDER_RECORDS_PARTS
};

/* Where mmap(2) finds a part, which must be mapped whole and shared. */
#define YONDER_RECORDS_OFFSET(part)	(((part) + 1) << 24)

/**
 * struct yonder_records_info - the bound index's record cache, for libyonder to map
 * @layout: of the parts, which is no stable interface: leave an unknown one alone
 * @reserved: zero
 * @id: differs for each table, and each size of it
 * @seed: of its hashes
 * @generation: that of its header, which each close(2) on the index changes
 * @now: CLOCK_BOOTTIME in the initial time namespace, in nanoseconds
 * @size: of each part, in bytes; perhaps zero
 *
 * ENODATA while the index has no table on this host. EOPNOTSUPP on a write-back
 * descriptor, and on a machine whose pauses a program cannot be shown.
 */
struct yonder_records_info {
	__u32	layout;
	__u32	reserved;
	__u64	id;
	__u64	seed;
	__u64	generation;
	__u64	now;
	__u32	size[YONDER_RECORDS_PARTS];
};

#define YONDER_CHECK_REPAIR	(1 << 0)

/*
 * Verify the bound index, holding all other users of it off meanwhile. The
 * ioctl succeeds if the check ran; @errors says what it found, and @why
 * describes the first. allocated = node + value + leaked bytes.
 */
struct yonder_check {
	__u32	flags;			/* YONDER_CHECK_* */
	__u32	height;			/* out, like all that follows */
	__u64	errors;
	__u64	records;
	__u64	leaves;
	__u64	inner_nodes;
	__u64	unfinished;		/* splits and merges: harmless */
	__u64	allocated_bytes;
	__u64	node_bytes;
	__u64	value_bytes;
	__u64	leaked_bytes;
	__u64	reclaimed_bytes;
	__u64	reserved[4];
	char	why[YONDER_WHY_SIZE];
};

#define YONDER_FEATURE_INDEX	(1 << 0)
#define YONDER_FEATURE_LEASES	(1 << 1)
#define YONDER_FEATURE_REGIONS	(1 << 2)
#define YONDER_FEATURE_URING	(1 << 3)
#define YONDER_FEATURE_DISKS	(1 << 4)
#define YONDER_FEATURE_ATTACH	(1 << 7)
#define YONDER_FEATURE_TASKS	(1 << 8)
/* Bits from 32 up are between the module and libyonder, and may be withdrawn. */

struct yonder_version {
	__u32	abi;			/* YONDER_ABI_VERSION */
	__u32	protocol;		/* the newest that the module speaks to servers */
	__u64	features;		/* YONDER_FEATURE_* */
	char	release[32];
	__u64	reserved[2];
};

/* Remove a server that is down, and give up what it holds. It must really be off. */
#define YONDER_SERVER_FORCE	(1 << 0)

/*
 * Add a server to the pool, or remove one, for all hosts and for good. Both need
 * CAP_SYS_ADMIN, and give EINVAL for a malformed address. Unless it is forced, a
 * change needs every member, and gives EHOSTDOWN if one is down.
 *
 * ADD waits up to io_timeout for the server. EEXIST if it is a member; ENOSPC past
 * YONDER_SERVERS_MAX; EXDEV if it belongs to another pool, or holds data that this
 * one cannot take back; ECANCELED if another call gives the server up meanwhile.
 *
 * REMOVE gives ENOENT if it is not listed, and EBUSY if it holds anything.
 */
struct yonder_server_change {
	char	addr[YONDER_ADDR_SIZE];	/* the port may be left out */
	__u32	flags;			/* for REMOVE: YONDER_SERVER_FORCE */
	__u32	reserved[3];
	char	why[YONDER_WHY_SIZE];
};

/*
 * The pool remembers each server that was lost while it was home to objects, until
 * ACCEPT_LOSS. That needs CAP_SYS_ADMIN, and every member (else EHOSTDOWN).
 */
struct yonder_accept_loss {
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

#define YONDER_HOST_SIZE	72

/*
 * Load/store access to a server's store. All three requests need CAP_SYS_ADMIN.
 *
 * ATTACH takes @fd, open for reading and writing on a device-dax or a file of
 * shared memory (else EMEDIUMTYPE). It gives EXDEV unless that is the server's
 * very store, EOPNOTSUPP if the server's kind of store cannot be shared, and EEXIST
 * if it is attached already. It serves the regions that this host opens afterwards.
 *
 * DETACH has them go on by RDMA. ENXIO if the store is not attached.
 *
 * RELEASE tells the server that @host is switched off, so that it may reuse what
 * that had mapped. EBUSY if @host is connected; ENOENT if it has nothing mapped.
 */
struct yonder_server_store {
	char	addr[YONDER_ADDR_SIZE];
	char	host[YONDER_HOST_SIZE];
	__s32	fd;
	__u32	reserved[3];
	char	why[YONDER_WHY_SIZE];
};

/* The server is to lend @size, and not to be emptied. */
#define YONDER_DRAIN_RESIZE	(1 << 0)

/**
 * struct yonder_drain - one step in taking memory back from a server
 * @addr: the server; the port may be left out
 * @size: with YONDER_DRAIN_RESIZE, at least 1 MiB; else zero
 * @flags: YONDER_DRAIN_* flags
 * @done: out: one after the last step
 * @moved: out: bytes moved so far
 * @total: out: those, and all that are known to remain
 * @reserved: zero
 * @why: out
 *
 * Needs CAP_SYS_ADMIN. Repeat it, with the same request on the same descriptor
 * (else EBUSY), until it is done or fails. The first step only plans, and each
 * later one moves a segment, a home or all of a pinned object. Closing the
 * descriptor gives up, and leaves what has moved where it now is. ENOSPC if the
 * other servers have no room; EBUSY while another drain or a rebalance is under
 * way; EHOSTDOWN if a server that it needs is or goes down.
 */
struct yonder_drain {
	char	addr[YONDER_ADDR_SIZE];
	__u64	size;
	__u32	flags;
	__u32	done;
	__u64	moved;
	__u64	total;
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

/* A segment of object @name that has gone from one server to another. */
struct yonder_move {
	__u64	bytes;
	char	name[YONDER_NAME_MAX + 1];
	char	from[YONDER_ADDR_SIZE];
	char	to[YONDER_ADDR_SIZE];
};

/**
 * struct yonder_rebalance - one step in evening out how full the servers are
 * @flags: zero
 * @done: out: one after the last step
 * @moved: out: bytes moved so far
 * @total: out: those, and all that are known to remain
 * @move: out: what this step has moved; all zeros if it has only planned
 * @reserved: zero
 * @why: out
 *
 * Needs CAP_SYS_ADMIN. Repeat it on the same descriptor until it is done or fails.
 * Closing the descriptor gives up, and leaves what has moved where it now is.
 * Pinned objects and homes stay where they are, and closed servers take no part.
 * EBUSY while a drain or another rebalance is under way; EHOSTDOWN if any server
 * is or goes down.
 */
struct yonder_rebalance {
	__u32	flags;
	__u32	done;
	__u64	moved;
	__u64	total;
	struct yonder_move move;
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

enum yonder_server_status {
	YONDER_STATUS_CONNECTING,	/* no attempt has ended yet */
	YONDER_STATUS_UP,
	YONDER_STATUS_DOWN,		/* and being retried */
};

/* The lock table is in the NIC's device memory, not in host memory. */
#define YONDER_SERVER_DEVICE_LOCKS	(1 << 0)
/* It takes nothing new: it is being drained, or has been, or has yet to join. */
#define YONDER_SERVER_CLOSED		(1 << 1)
/* Its threads take locks for clients, and do regions' atomics. Otherwise NICs' atomics do. */
#define YONDER_SERVER_SERVED_LOCKS	(1 << 2)
/* This host reaches its store by load and store. */
#define YONDER_SERVER_ATTACHED		(1 << 4)

/*
 * What came of trying an optional feature of the NICs as a connection started. Only
 * one that has passed is used. Where locks are not served and atomics have not
 * passed, whatever needs an atomic on that server fails with EOPNOTSUPP.
 */
enum yonder_test_result {
	YONDER_TEST_UNTRIED,		/* it is not needed, or there is no connection */
	YONDER_TEST_PASSED,
	YONDER_TEST_ABSENT,		/* this host's device does not offer it */
	YONDER_TEST_REFUSED,		/* the driver would not post it */
	YONDER_TEST_WRONG,		/* it completed, and gave the wrong bytes */
	YONDER_TEST_FATAL,		/* it broke the connection, twice in a row */
};

/* A @capacity of zero says that the server did not answer, so @free and @held are unknown too. */
struct yonder_server_info {
	char	addr[YONDER_ADDR_SIZE];
	__u64	id;			/* changes if the server comes back empty */
	__u64	capacity;		/* bytes */
	__u64	free;			/* bytes in no segment */
	__u32	status;			/* enum yonder_server_status */
	__u32	flags;			/* YONDER_SERVER_* */
	__u32	lock_words;
	__u32	reserved;
	__u64	held;			/* bytes kept from reuse, for hosts that had them mapped */
	__u32	inline_test;		/* enum yonder_test_result, for inline data */
	__u32	atomics_test;		/* enum yonder_test_result, for the NICs' atomics */
	__u64	reserved2[2];
	char	error[YONDER_WHY_SIZE];	/* why it last went, or stays, down */
};

/* An array for the module to fill. If @total exceeds @room, the rest is left out. */
struct yonder_array {
	__u64	entries;		/* address */
	__u32	room;			/* in entries */
	__u32	total;			/* out */
};

/* Some server did not answer, so objects may be missing. @why names it. */
#define YONDER_LIST_PARTIAL	(1 << 0)

/*
 * YONDER_IOC_SERVER_LIST gives struct yonder_server_info, for each member and seed.
 * YONDER_IOC_LOSS_LIST gives the same for each recorded loss; @error says how it came.
 * YONDER_IOC_LIST gives struct yonder_object_info, by name.
 * YONDER_IOC_DISK_LIST gives struct yonder_disk_info, by number.
 */
struct yonder_list {
	struct yonder_array array;
	__u32	kind;			/* of objects; zero for all, and in other lists */
	__u32	result_flags;		/* out: YONDER_LIST_* */
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

/* A new object is private to its creator, unless that gives a mode. */
#define YONDER_MODE_DEFAULT	0600

/* Use @mode, and not YONDER_MODE_DEFAULT. The umask applies either way. */
#define YONDER_CREATE_MODE	(1 << 0)
/* Keep the region on one server, which is not on this host. */
#define YONDER_CREATE_SWAP	(1 << 1)

#define YONDER_REGION_SIZE_MAX	(1ULL << 45)

/**
 * struct yonder_create - a new object, owned by the caller
 * @name: of A-Z a-z 0-9 . _ -, and not starting with . or - (else EINVAL)
 * @kind: an enum yonder_kind
 * @flags: YONDER_CREATE_* flags
 * @lease_policy: for an index, an enum yonder_lease_policy
 * @mode: permission bits, as of a file
 * @size: of a region, in bytes; zero for an index
 * @on: the address of the one server that is to hold it, or empty for any
 * @apart_from: a region that it must share no server with, or empty
 * @reserved: zero
 * @why: out
 *
 * EEXIST if the name is taken, EHOSTDOWN if a member stays down, ENXIO if
 * the pool has none or @on is none, and ENOSPC if the pool is full.
 */
struct yonder_create {
	char	name[YONDER_NAME_MAX + 1];
	__u32	kind;
	__u32	flags;
	__u32	lease_policy;
	__u32	mode;
	__u64	size;
	char	on[YONDER_ADDR_SIZE];
	char	apart_from[YONDER_NAME_MAX + 1];
	__u64	reserved[4];
	char	why[YONDER_WHY_SIZE];
};

enum yonder_health {
	YONDER_HEALTH_OK,
	YONDER_HEALTH_UNREACHABLE,	/* a server that holds some of it is down */
	YONDER_HEALTH_DAMAGED,		/* a server has lost some of its segments */
	YONDER_HEALTH_LOST,		/* its home has lost it: it can only be dropped */
};

/* The object stays on its home. */
#define YONDER_OBJECT_PINNED	(1 << 0)
/* It was created with YONDER_CREATE_SWAP. */
#define YONDER_OBJECT_SWAP	(1 << 1)
/* Its home is down or has lost it: owner, group, mode, size, policy and placement are unknown. */
#define YONDER_OBJECT_NO_ATTRS	(1 << 2)
/* A server that holds some of it is down: @remote_bytes is too low, and the segments may be. */
#define YONDER_OBJECT_NO_USAGE	(1 << 3)

struct yonder_object_info {
	char	name[YONDER_NAME_MAX + 1];
	char	home[YONDER_ADDR_SIZE];	/* where the home is, or was */
	__u64	id;
	__u32	kind;			/* enum yonder_kind */
	__u32	health;			/* enum yonder_health */
	__u32	flags;			/* YONDER_OBJECT_* */
	__u32	lease_policy;		/* enum yonder_lease_policy */
	__u32	uid;
	__u32	gid;
	__u32	mode;
	__u32	segments;
	__u64	segment_bytes;		/* taken from the servers */
	__u64	remote_bytes;		/* of those, in use */
	__u64	size;			/* of a region */
	__u64	reserved[4];
};

/* What one server holds of an object. */
struct yonder_share {
	char	addr[YONDER_ADDR_SIZE];	/* empty if this host does not list it */
	__u64	server_id;
	__u64	segment_bytes;
	__u64	remote_bytes;		/* zero unless @health is OK */
	__u32	segments;
	__u32	health;			/* OK, UNREACHABLE or LOST */
};

#define YONDER_HOLDER_SELF	(1 << 0)	/* this host */
#define YONDER_HOLDER_EXPLICIT	(1 << 1)	/* it asked with YONDER_IOC_LEASE */

/* One host's lease on one range. A bound of length zero is none. */
struct yonder_holder {
	char	host[YONDER_ADDR_SIZE];
	__u64	connection;		/* tells hosts of one name apart */
	__u32	mode;			/* enum yonder_lease_mode */
	__u32	flags;			/* YONDER_HOLDER_* */
	__u32	from_len;
	__u32	to_len;
	__u8	from[YONDER_KEY_MAX];
	__u8	to[YONDER_KEY_MAX];
};

/*
 * Describe an object, which takes no permission; but leases name keys, so only
 * those who may read it get any. ENOENT if every server denies the name, and
 * EHOSTDOWN if one that may have it is down. Other requests that name an object
 * do likewise, after waiting up to io_timeout. Of the wrong @kind, it gives
 * EMEDIUMTYPE.
 */
struct yonder_info {
	char	name[YONDER_NAME_MAX + 1];
	__u32	kind;			/* zero for any */
	__u32	reserved;
	struct yonder_array shares;	/* of struct yonder_share */
	struct yonder_array holders;	/* of struct yonder_holder */
	struct yonder_object_info object;	/* out */
	char	why[YONDER_WHY_SIZE];
};

/*
 * Destroy an object, damaged and lost ones too. For its owner, or with
 * CAP_FOWNER. Those who have an index open get EIDRM from then on; a region that
 * is open gives EBUSY.
 */
struct yonder_drop {
	char	name[YONDER_NAME_MAX + 1];
	__u32	kind;			/* zero for any */
	__u32	flags;			/* zero */
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

#define YONDER_RESIZE_SHRINK	(1 << 0)

/*
 * Change the size of a region, which takes permission to write it. What it gains
 * is reserved (ENOSPC) and reads as zeros. It can grow while in use. It shrinks
 * only with YONDER_RESIZE_SHRINK (EINVAL), and only if it is open nowhere (EBUSY).
 * Either happens wholly or not at all.
 */
struct yonder_resize {
	char	name[YONDER_NAME_MAX + 1];
	__u64	size;
	__u64	flags;
	__u64	reserved[1];
	char	why[YONDER_WHY_SIZE];
};

#define YONDER_ATTR_MODE	(1 << 0)
#define YONDER_ATTR_UID		(1 << 1)
#define YONDER_ATTR_GID		(1 << 2)

/*
 * chmod and chown, by the rules of files. Open descriptors keep their rights. EBUSY
 * if it would open a region that this host has attached as a disk to other users.
 */
struct yonder_setattr {
	char	name[YONDER_NAME_MAX + 1];
	__u32	valid;			/* YONDER_ATTR_*: which to set */
	__u32	mode;			/* at most 0777 */
	__u32	uid;
	__u32	gid;
	__u64	reserved[2];
	char	why[YONDER_WHY_SIZE];
};

#define YONDER_DISK_READ_ONLY	(1 << 0)
/*
 * Detach a disk even if it is open. What it has buffered is written out, but a
 * request that has to wait for a server fails, and so do all after it. A disk that
 * is swap keeps its device until swapoff(2), which needs that.
 */
#define YONDER_DISK_FORCE	(1 << 1)

#define YONDER_DISK_TIMEOUT_MAX	86400

/*
 * Make a region the block device /dev/yonderN, or remove that device; both need
 * CAP_SYS_ADMIN. Attaching opens the region, and fails as YONDER_IOC_OPEN does, or
 * with EEXIST if it is attached already. The region must be the caller's own, with
 * no permissions for its group or others (EPERM). Detaching takes @region and
 * YONDER_DISK_FORCE: ENXIO if that is not attached, and, unless it is forced, EBUSY
 * while the disk or a partition of it is open.
 */
struct yonder_attach {
	char	region[YONDER_NAME_MAX + 1];
	__u32	flags;			/* YONDER_DISK_* */
	__u32	timeout;		/* of a request, in seconds; zero for none */
	__u32	number;			/* out: N */
	__u32	reserved[5];
	char	why[YONDER_WHY_SIZE];
};

struct yonder_disk_info {
	char	region[YONDER_NAME_MAX + 1];
	__u64	id;			/* the region's */
	__u64	size;			/* bytes, in whole sectors */
	__u32	number;
	__u32	flags;			/* YONDER_DISK_* */
	__u32	timeout;
	__u32	openers;
	__u64	reserved[4];
};

#define YONDER_IOC_MAGIC	0xDC

/* On any descriptor. */
#define YONDER_IOC_VERSION	_IOR(YONDER_IOC_MAGIC, 0x00, struct yonder_version)
#define YONDER_IOC_SERVER_ADD	_IOWR(YONDER_IOC_MAGIC, 0x01, struct yonder_server_change)
#define YONDER_IOC_SERVER_REMOVE _IOWR(YONDER_IOC_MAGIC, 0x02, struct yonder_server_change)
#define YONDER_IOC_SERVER_LIST	_IOWR(YONDER_IOC_MAGIC, 0x03, struct yonder_list)
#define YONDER_IOC_SERVER_DRAIN	_IOWR(YONDER_IOC_MAGIC, 0x04, struct yonder_drain)
#define YONDER_IOC_SERVER_REBALANCE _IOWR(YONDER_IOC_MAGIC, 0x07, struct yonder_rebalance)
#define YONDER_IOC_SERVER_ATTACH _IOWR(YONDER_IOC_MAGIC, 0x08, struct yonder_server_store)
#define YONDER_IOC_SERVER_DETACH _IOWR(YONDER_IOC_MAGIC, 0x09, struct yonder_server_store)
#define YONDER_IOC_SERVER_RELEASE _IOWR(YONDER_IOC_MAGIC, 0x0a, struct yonder_server_store)
#define YONDER_IOC_LOSS_LIST	_IOWR(YONDER_IOC_MAGIC, 0x0b, struct yonder_list)
#define YONDER_IOC_ACCEPT_LOSS	_IOWR(YONDER_IOC_MAGIC, 0x0c, struct yonder_accept_loss)
#define YONDER_IOC_CREATE	_IOWR(YONDER_IOC_MAGIC, 0x10, struct yonder_create)
#define YONDER_IOC_LIST		_IOWR(YONDER_IOC_MAGIC, 0x11, struct yonder_list)
#define YONDER_IOC_INFO		_IOWR(YONDER_IOC_MAGIC, 0x12, struct yonder_info)
#define YONDER_IOC_DROP		_IOWR(YONDER_IOC_MAGIC, 0x13, struct yonder_drop)
#define YONDER_IOC_SETATTR	_IOWR(YONDER_IOC_MAGIC, 0x14, struct yonder_setattr)
#define YONDER_IOC_RESIZE	_IOWR(YONDER_IOC_MAGIC, 0x15, struct yonder_resize)
#define YONDER_IOC_DISK_ATTACH	_IOWR(YONDER_IOC_MAGIC, 0x30, struct yonder_attach)
#define YONDER_IOC_DISK_DETACH	_IOWR(YONDER_IOC_MAGIC, 0x31, struct yonder_attach)
#define YONDER_IOC_DISK_LIST	_IOWR(YONDER_IOC_MAGIC, 0x32, struct yonder_list)

/* Binds the descriptor: EBUSY if it is bound already, EACCES as for a file. */
#define YONDER_IOC_OPEN		_IOWR(YONDER_IOC_MAGIC, 0x20, struct yonder_open)

/* On a bound descriptor; else EBADFD. LEASE and CHECK need a writable one (EBADF). */
#define YONDER_IOC_SUBMIT	_IOW(YONDER_IOC_MAGIC, 0x21, struct yonder_submit)
#define YONDER_IOC_SYNC		_IO(YONDER_IOC_MAGIC, 0x22)
#define YONDER_IOC_LEASE	_IOWR(YONDER_IOC_MAGIC, 0x23, struct yonder_lease)
#define YONDER_IOC_STATS	_IOR(YONDER_IOC_MAGIC, 0x24, struct yonder_stats)
#define YONDER_IOC_CHECK	_IOWR(YONDER_IOC_MAGIC, 0x25, struct yonder_check)
/* Wait until the puts that this host has logged are in the index's leaves. They are safe before. */
#define YONDER_IOC_APPLY_LOG	_IO(YONDER_IOC_MAGIC, 0x40)
/*
 * Like SUBMIT, for up to YONDER_PUTS_MAX puts with no flags whose keys ascend. Those that fall in
 * one leaf go in by one write of it. It returns how many it got to: it stops before an operation
 * that is no such put, and may after YONDER_LOAD_MAX bytes. Those whose values are too long to lie
 * in a leaf it passes over, and they get ECANCELED. It needs a writable descriptor.
 */
#define YONDER_IOC_PUT_SORTED	_IOW(YONDER_IOC_MAGIC, 0x41, struct yonder_submit)
#define YONDER_IOC_RECORDS	_IOR(YONDER_IOC_MAGIC, 0x2b, struct yonder_records_info)

/*
 * On one bound to a region, which also has read, write, lseek, fsync and mmap.
 * FLUSH is fsync for a range. REFRESH flushes too, and then forgets what this
 * host has cached of the range.
 */
#define YONDER_IOC_ADVISE	_IOWR(YONDER_IOC_MAGIC, 0x26, struct yonder_span)
#define YONDER_IOC_FLUSH	_IOWR(YONDER_IOC_MAGIC, 0x27, struct yonder_span)
#define YONDER_IOC_REFRESH	_IOWR(YONDER_IOC_MAGIC, 0x28, struct yonder_span)
#define YONDER_IOC_REGISTER	_IOWR(YONDER_IOC_MAGIC, 0x29, struct yonder_buffer)
#define YONDER_IOC_UNREGISTER	_IOWR(YONDER_IOC_MAGIC, 0x2a, struct yonder_buffer)
#define YONDER_IOC_COPY		_IOWR(YONDER_IOC_MAGIC, 0x2e, struct yonder_copy_range)
#define YONDER_IOC_RUN		_IOWR(YONDER_IOC_MAGIC, 0x2f, struct yonder_run_task)

#endif /* _UAPI_LINUX_YONDER_H */
