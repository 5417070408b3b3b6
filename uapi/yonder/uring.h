/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * How libyonder gets round kernels that keep nothing but the cmd_op of a linked command.
 *
 * While the module has YONDER_FEATURE_URING_COPY, a cmd_op may be YONDER_URING_COPY plus the
 * address of a lasting copy of the command's struct yonder_submit. This is no part of the ABI:
 * the module offers it only on kernels that may need it, and it can go when they do.
 */
#ifndef _UAPI_YONDER_URING_H
#define _UAPI_YONDER_URING_H

#define YONDER_FEATURE_URING_COPY	(1ULL << 32)

#define YONDER_URING_COPY		0xff000000U
#define YONDER_URING_COPY_MASK		0x00ffffffU

#endif /* _UAPI_YONDER_URING_H */
