/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Tasks: code that runs on a region's servers, where its bytes lie.
 *
 * A task is a shared object NAME.so, in the --task-dir of each server, that
 * defines yonder_task. It links with nothing of Yonder's.
 *
 * Each server maps its pieces of the region to results, and combines those; one
 * of them combines the rest, and reports. A run is spread over any number of
 * processes, each with one thread, and any of them may be replaced between two
 * calls. So all that is to outlast a call goes in the result.
 */
#ifndef _UAPI_YONDER_TASK_H
#define _UAPI_YONDER_TASK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define YONDER_TASK_ABI		1

#define YONDER_TASK_RESULT_MAX	1024
#define YONDER_TASK_TEXT_SIZE	1024

/* Pieces begin and end at multiples of this, but for the ends of the range. */
#define YONDER_TASK_GRAIN	65536

/**
 * struct yonder_task_run - what one process knows of a run
 * @argc: words in @argv
 * @argv: the task's name, its arguments, and NULL
 * @settings: the task's @settings_size bytes, zeros at first
 * @text: YONDER_TASK_TEXT_SIZE bytes for a string: the report, or why a call failed
 */
struct yonder_task_run {
	int argc;
	char **argv;
	void *settings;
	char *text;
};

/* @len bytes, from @offset in the region. @data is aligned as @offset is, up to 4096. */
struct yonder_task_piece {
	void *data;
	size_t len;
	uint64_t offset;
};

/* What map() leaves in a piece is stored. Without this flag pieces are read-only. */
#define YONDER_TASK_WRITES	(1U << 0)
/* Writing a piece twice does no harm, so a run can outlive a broken connection. */
#define YONDER_TASK_IDEMPOTENT	(1U << 1)

/**
 * struct yonder_task - a task
 * @abi: YONDER_TASK_ABI
 * @version: The task's own. A run fails unless its servers agree on it.
 * @flags: YONDER_TASK_* flags
 * @settings_size: see struct yonder_task_run
 * @result_size: At most YONDER_TASK_RESULT_MAX. Results travel between servers
 *	as they are, and are aligned to 16. One of all zeros stands for no bytes.
 * @start: Check the arguments and fill in the settings. NULL if it takes none.
 * @map: Work on one piece, and fill in @result, which starts as zeros.
 * @combine: Add @other to @result. Results meet in any order and grouping.
 * @report: Put the result of the whole run in the run's text.
 *
 * @start and @map return zero, or fail the run and say why in its text. The last
 * two are NULL if there is no result.
 */
struct yonder_task {
	uint32_t abi;
	uint32_t version;
	uint32_t flags;
	uint32_t settings_size;
	uint32_t result_size;
	int (*start)(struct yonder_task_run *run);
	int (*map)(struct yonder_task_run *run, const struct yonder_task_piece *piece,
		   void *result);
	void (*combine)(struct yonder_task_run *run, void *result, const void *other);
	void (*report)(struct yonder_task_run *run, const void *result);
};

extern __attribute__((visibility("default"))) const struct yonder_task yonder_task;

#ifdef __cplusplus
}
#endif

#endif /* _UAPI_YONDER_TASK_H */
