// SPDX-License-Identifier: MIT
/* Sentences for failures. */

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

/* A missing key is an everyday result, so a fixed sentence is never copied. */
static __thread const char *sentence = "no error";
static __thread char formatted[YONDER_WHY_SIZE + 128];

const char *yonder_error(void)
{
	return sentence;
}

static int fail_fixed(int err, const char *text)
{
	sentence = text;
	return err;
}

int yonder_fail(int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(formatted, sizeof(formatted), format, args);
	va_end(args);
	return fail_fixed(err, formatted);
}

/* The error numbers to which the module gives a meaning of its own. */
static const char *describe(int err)
{
	switch (-err) {
	case EBADFD:
		return "the descriptor is not bound to an object of that kind";
	case ENOTTY:
		return "the descriptor is not Yonder's, or the module is older than the library";
	case EFAULT:
		return "a key, a value or a buffer is at a bad address";
	case ENOSPC:
		return "the pool is full; delete something, or add a server";
	case ENOMEM:
		return "out of memory, here or on the servers (a full /dev/shm?); see dmesg";
	case ETIMEDOUT:
		return "a server, lock or lease stayed out of reach for io_timeout";
	case EIO:
		return "the data was on a server that has lost it";
	case EIDRM:
		return "the index has been dropped";
	case ESTALE:
		return "another host wrote to the region while this one was cut off; reopen it";
	case EUCLEAN:
		return "remote memory is corrupt; run 'yonder index check'";
	case ECOMM:
		return "outcome unknown: the connection broke with the write in flight";
	default:
		return NULL;
	}
}

int yonder_fail_errno(int err)
{
	const char *text = describe(err);

	if (text)
		return fail_fixed(err, text);
	errno = -err;
	return yonder_fail(err, "%m");
}

int yonder_fail_no_atomics(void)
{
	return fail_fixed(-EOPNOTSUPP,
			  "a server needs atomics that do not work from this host (see 'yonder status'); start it with 'yonderd --locks auto' and at least one thread");
}

static int fail_too_big(const struct yonder_op *op)
{
	if (op->key_len > YONDER_KEY_MAX)
		return yonder_fail(-E2BIG, "a key of %u bytes is past the limit of %d",
				   op->key_len, YONDER_KEY_MAX);
	if (op->opcode == YONDER_OP_LOAD)
		return yonder_fail(-E2BIG, "a load has at most %d bytes, a key %d and a value %d",
				   YONDER_LOAD_MAX, YONDER_KEY_MAX, YONDER_VALUE_MAX);
	if (op->opcode == YONDER_OP_SCAN || op->opcode == YONDER_OP_COUNT)
		return yonder_fail(-E2BIG, "a bound of %u bytes is past the limit of %d",
				   op->aux_len, YONDER_KEY_MAX);
	return yonder_fail(-E2BIG, "a value of %u bytes is past the limit of %d (1 MiB)",
			   op->value_len > op->aux_len ? op->value_len : op->aux_len,
			   YONDER_VALUE_MAX);
}

static int fail_invalid(const struct yonder_op *op)
{
	if (op->opcode < YONDER_OP_GET || op->opcode > YONDER_OP_LOAD)
		return yonder_fail(-EINVAL, "opcode %u is unknown", op->opcode);
	if (op->opcode == YONDER_OP_LOAD && !(op->flags & ~YONDER_OP_LINKED))
		return fail_fixed(-EINVAL,
				  "a load goes alone, with whole records and keys that ascend");
	if (op->opcode < YONDER_OP_SCAN && !op->key_len)
		return yonder_fail(-EINVAL, "the key is empty; a key has 1 to %d bytes",
				   YONDER_KEY_MAX);
	return fail_fixed(-EINVAL, "a flag or field is set that this operation does not take");
}

int yonder_op_status(const struct yonder_op *op)
{
	switch (-op->status) {
	case 0:
		return 0;
	case ENOENT:
		return fail_fixed(op->status, "no such key");
	case EEXIST:
		return fail_fixed(op->status, "the key exists already");
	case ESTALE:
		return fail_fixed(op->status, "the key does not hold the expected value");
	case ECANCELED:
		return fail_fixed(op->status, "not run, because an operation before it failed");
	case EBADF:
		return fail_fixed(op->status, "the index is open read-only");
	case ERANGE:
		return yonder_fail(op->status, "the result needs %u bytes, and the buffer has %u",
				   op->result_len, op->value_len);
	case E2BIG:
		return fail_too_big(op);
	case EINVAL:
		return fail_invalid(op);
	case EOPNOTSUPP:
		return yonder_fail_no_atomics();
	default:
		return yonder_fail_errno(op->status);
	}
}
