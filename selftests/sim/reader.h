/* SPDX-License-Identifier: GPL-2.0-only */
/* A thread's use of the record cache: through a mapping as libyonder's, and as the ioctl's. */
#ifndef _SIM_READER_H
#define _SIM_READER_H

#include "index/records/records.h"

struct reader {
	struct yonder_records *records;
	bool maps;			/* it is a user of libyonder */
	bool mapped;			/* and has @map, which the module may since have given up */
	struct yonder_records_map map;
	struct yonder_records_reader in_module;
};

void reader_init(struct reader *reader, struct yonder_tree *tree);
void reader_exit(struct reader *reader);

/* Answer the gets that hit, and give each of those the time at which it @ended. */
void reader_answer(struct reader *reader, struct yonder_op *ops, u32 nr, u64 *ended);

#endif /* _SIM_READER_H */
