/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for kernel/base/trace.h, which comes later on the include path. */
#ifndef _SHIM_TRACE_H
#define _SHIM_TRACE_H

#define trace_yonder_lock_wait(...)	((void)0)
#define trace_yonder_lock_try(...)	((void)0)
#define trace_yonder_lock_handover(...)	((void)0)
#define trace_yonder_lock_free(...)	((void)0)

#endif /* _SHIM_TRACE_H */
