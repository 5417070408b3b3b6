// SPDX-License-Identifier: GPL-2.0-only

#include <asm/byteorder.h>
#include <linux/ctype.h>
#include <linux/err.h>
#include <linux/minmax.h>
#include <linux/string.h>

#include "fabric/decode.h"

/* Error numbers from ERESTARTSYS up are the kernel's own, and must not reach a caller. */
#define STATUS_LIMIT	512

/* A server's timings must be ones that a host can keep, and can wait out. */
#define BEAT_MS_MIN	10
#define FENCE_MS_MAX	(10 * 60 * 1000)

int yonder_status_decode(const struct yonder_wire_header *header)
{
	u16 status = le16_to_cpu(header->status);

	/* Callers take these as facts about this host: a signal, or what was sent. */
	if (status == EINTR || status == ENOTCONN || status == ECOMM)
		return -EPROTO;
	return status < STATUS_LIMIT ? -status : -EPROTO;
}

void yonder_why_decode(char *why, const char *body, u32 len)
{
	u32 i;

	len = strnlen(body, min(len, YONDER_WHY_SIZE - 1U));
	for (i = 0; i < len; i++)
		why[i] = isascii(body[i]) && isprint(body[i]) ? body[i] : '?';
	why[len] = '\0';
}

const char *yonder_welcome_decode(struct yonder_conn_info *info, struct yonder_link *link,
				  const struct yonder_wire_welcome *welcome, u32 lanes)
{
	info->nr_lanes = le32_to_cpu(welcome->lanes);
	info->beat_ms = le32_to_cpu(welcome->beat_ms);
	info->term_ms = le32_to_cpu(welcome->term_ms);
	info->fence_ms = le32_to_cpu(welcome->fence_ms);
	info->threads = le32_to_cpu(welcome->threads);
	info->device_locks = le32_to_cpu(welcome->flags) & YONDER_WIRE_DEVICE_LOCKS;

	link->id = le64_to_cpu(welcome->connection);
	link->lock_rkey = le32_to_cpu(welcome->lock_rkey);
	link->lock_groups = le32_to_cpu(welcome->lock_groups);
	link->redo_rkey = le32_to_cpu(welcome->redo_rkey);
	link->redo_addr = le64_to_cpu(welcome->redo_addr);
	link->can_call = info->threads;
	link->served_locks = le32_to_cpu(welcome->flags) & YONDER_WIRE_SERVED_LOCKS;

	if (!link->id || !link->lock_groups)
		return "it gives no connection id or no lock table";
	if (link->served_locks && !link->can_call)
		return "it serves locks, and has no threads";
	if (!info->nr_lanes || info->nr_lanes > lanes)
		return "it grants no lane, or too many";
	if (info->beat_ms < BEAT_MS_MIN || info->term_ms <= info->beat_ms ||
	    info->fence_ms < info->term_ms || info->fence_ms > FENCE_MS_MAX)
		return "its time-outs make no sense";
	return NULL;
}
