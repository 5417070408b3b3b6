/* SPDX-License-Identifier: GPL-2.0-only */
/* How the guests' kernels differ in what these modules use. */

#ifndef STRICT_COMPAT_H
#define STRICT_COMPAT_H

#include <linux/version.h>

/* The arguments of reg_user_mr() that follow the access flags. */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 17, 0)
#define REG_MR_PARAMETERS	struct ib_dmah *dmah, struct ib_udata *udata
#define REG_MR_ARGUMENTS	dmah, udata
#else
#define REG_MR_PARAMETERS	struct ib_udata *udata
#define REG_MR_ARGUMENTS	udata
#endif

#endif
