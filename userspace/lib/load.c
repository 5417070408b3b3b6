// SPDX-License-Identifier: MIT
/* Storing many records: as whole leaves, or else as sorted runs, or else by plain puts. */

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "internal.h"

/* Records to offer: at least half a leaf of the shortest, and at first what one load takes. */
#define OFFER_MIN	1024
#define OFFER_FIRST	16384

/*
 * Puts to make when an offer is declined. They multiply until a long gap is found, since an offer
 * costs as much as many of them, and has the write log emptied first.
 */
#define PUTS_MIN	64
#define PUTS_GROWTH	16

/* The shortest run that repays the memory that the module sets up for one. */
#define SORTED_MIN	1024

struct loader {
	int fd;
	void *buffer;		/* of YONDER_LOAD_MAX bytes */
	size_t offer;
	size_t puts;
};

static const void *address(uint64_t field)
{
	return (const void *)(uintptr_t)field;
}

static bool follows(const struct yonder_op *op, const struct yonder_op *before)
{
	int order = memcmp(address(op->key), address(before->key),
			   MIN(op->key_len, before->key_len));

	return order > 0 || (!order && op->key_len > before->key_len);
}

/* Makes @load of the first few of @puts, and returns how many. */
static size_t pack(struct loader *loader, const struct yonder_op *puts, size_t nr,
		   struct yonder_op *load)
{
	size_t used = 0, i;

	for (i = 0; i < MIN(nr, loader->offer); i++) {
		struct yonder_record record = { puts[i].key_len, puts[i].value_len };
		size_t size = YONDER_RECORD_SIZE(record.key_len, record.value_len);
		char *at = (char *)loader->buffer + used;

		if (!record.key_len || record.key_len > YONDER_KEY_MAX ||
		    record.value_len > YONDER_VALUE_MAX || size > YONDER_LOAD_MAX - used ||
		    (i && !follows(&puts[i], &puts[i - 1])))
			break;
		memcpy(at, &record, sizeof(record));
		memcpy(at + sizeof(record), address(puts[i].key), record.key_len);
		if (record.value_len)
			memcpy(at + sizeof(record) + record.key_len, address(puts[i].value),
			       record.value_len);
		used += size;
	}
	yonder_prep(load, YONDER_OP_LOAD, NULL, 0, loader->buffer, used, NULL, 0);
	return i;
}

static void set_status(struct yonder_op *ops, size_t nr, int status)
{
	for (size_t i = 0; i < nr; i++)
		ops[i].status = status;
}

static int first_error(const struct yonder_op *puts, size_t nr)
{
	for (size_t i = 0; i < nr; i++)
		if (puts[i].status && puts[i].status != -ECANCELED)
			return yonder_op_status(&puts[i]);
	return 0;
}

static int put_plainly(int fd, struct yonder_op *puts, size_t nr)
{
	int err = yonder_submit(fd, puts, nr);

	return err ? err : first_error(puts, nr);
}

/* Those of a sorted run that the module has passed over go in a batch of their own. */
static int put_passed_over(struct loader *loader, struct yonder_op *puts, size_t nr)
{
	struct yonder_op *batch = loader->buffer;
	size_t gathered = 0;
	int err;

	for (size_t i = 0; i < nr; i++)
		if (puts[i].status)
			batch[gathered++] = puts[i];
	err = put_plainly(loader->fd, batch, gathered);
	for (size_t i = 0; i < nr; i++)
		if (puts[i].status)
			puts[i].status = batch++->status;
	return err;
}

/* Stores the first few of @puts, and cuts @nr to those. */
static int put_run(struct loader *loader, struct yonder_op *puts, size_t *nr)
{
	struct yonder_submit run = { .ops = (uintptr_t)puts, .nr = 1 };
	int taken = 0, err;

	while (run.nr < MIN(*nr, YONDER_PUTS_MAX) && follows(&puts[run.nr], &puts[run.nr - 1]))
		run.nr++;
	if (run.nr >= SORTED_MIN)
		taken = ioctl(loader->fd, YONDER_IOC_PUT_SORTED, &run);

	/* Whatever made the module refuse, plain puts either do without or explain. */
	if (taken <= 0) {
		*nr = MIN(*nr, YONDER_BATCH_MAX);
		return put_plainly(loader->fd, puts, *nr);
	}
	*nr = taken;
	err = first_error(puts, *nr);
	for (size_t done = 0; done < *nr && !err; done += YONDER_BATCH_MAX)
		err = put_passed_over(loader, puts + done, MIN(*nr - done, YONDER_BATCH_MAX));
	return err;
}

static int put_some(struct loader *loader, struct yonder_op *puts, size_t *nr)
{
	int err = 0;

	*nr = MIN(*nr, loader->puts);
	loader->puts = PUTS_GROWTH * *nr;
	loader->offer = OFFER_MIN;

	for (size_t done = 0, some; done < *nr && !err; done += some) {
		some = *nr - done;
		err = put_run(loader, puts + done, &some);
	}
	return err;
}

/* Gives some of @puts their status, and cuts @nr to those. */
static int load_some(struct loader *loader, struct yonder_op *puts, size_t *nr)
{
	struct yonder_op load;
	size_t offered = pack(loader, puts, *nr, &load);
	int err = offered > 1 ? yonder_run(loader->fd, &load) : 0;

	/* In a full pool, the leaves that there are may still have room. */
	if (err == -ENOSPC || (!err && !load.count))
		return put_some(loader, puts, nr);

	*nr = err ? offered : load.count;
	set_status(puts, *nr, err);
	if (*nr >= OFFER_MIN)
		loader->puts = PUTS_MIN;
	loader->offer = *nr == offered ? 4 * offered : *nr + *nr / 4;
	loader->offer = MAX(loader->offer, OFFER_MIN);
	return err;
}

int yonder_load(int fd, struct yonder_op *puts, size_t nr)
{
	struct loader loader = { fd, NULL, OFFER_FIRST, PUTS_MIN };
	int err = 0;

	set_status(puts, nr, -ECANCELED);
	for (size_t i = 0; i < nr; i++)
		if (puts[i].opcode != YONDER_OP_PUT || puts[i].flags)
			return yonder_fail(-EINVAL, "only puts with no flags can be loaded");
	loader.buffer = malloc(YONDER_LOAD_MAX);
	if (!loader.buffer)
		return yonder_fail_errno(-ENOMEM);

	while (nr && !err) {
		size_t some = nr;

		err = load_some(&loader, puts, &some);
		puts += some;
		nr -= some;
	}
	free(loader.buffer);
	return err;
}
