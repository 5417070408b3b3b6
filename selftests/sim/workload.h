/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Random batches. A workload goes through phases that sweep over all its keys,
 * to grow the tree or to shrink it to nothing, or that dwell on a few. Other
 * operations are mixed in, most of them close to where the sweep is.
 */
#ifndef _SIM_WORKLOAD_H
#define _SIM_WORKLOAD_H

#include "history/history.h"

#define WORKLOAD_OPS_MAX	64
#define WORKLOAD_BYTES		32768

struct workload;

struct workload_client {
	u32 id;
	u32 part;		/* of the keys, which it prefers */
	bool reader;
	u32 nr_ops;
	u32 nr_bytes;
	struct yonder_op ops[WORKLOAD_OPS_MAX];
	u8 resume_key[YONDER_KEY_MAX];
	u8 bytes[WORKLOAD_BYTES] __attribute__((aligned(8)));
};

/* Has up to about @scale keys, in @parts parts. */
struct workload *workload_create(u32 node_size, u32 scale, u32 parts);

/* Some of everything, with keys long enough that full-size nodes keep splitting. */
struct workload *workload_create_mixed(u32 nr_keys);
/* From now on, dwell on keys all the time, and write them in one operation of @write_odds. */
void workload_reread(struct workload *workload, u32 write_odds);
void workload_destroy(struct workload *workload);
void workload_describe(const struct workload *workload, FILE *file);

/* Empty the batch that has run, but for the rest of a scan that stopped early, if any. */
bool workload_resume(struct workload_client *client);

/* The same, and then fill it up. */
void workload_next(struct workload *workload, struct workload_client *client);

/* A batch of puts whose keys ascend, for a load. */
void workload_ascend(struct workload *workload, struct workload_client *client);

/* A batch of one scan, to be resumed until it has covered the whole index. */
void workload_scan_all(struct workload_client *client);

/* Two bounds in order, often around @part. Either may be empty. */
void workload_range(struct workload *workload, u32 part, struct history_key *from,
		    struct history_key *to);

#endif /* _SIM_WORKLOAD_H */
