/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_BITFIELD_H
#define _SHIM_LINUX_BITFIELD_H

#include <linux/bits.h>

#define FIELD_GET(mask, word)	((typeof(mask))(((word) & (mask)) >> __builtin_ctzll(mask)))
#define FIELD_PREP(mask, value)	(((typeof(mask))(value) << __builtin_ctzll(mask)) & (mask))
#define FIELD_MAX(mask)		FIELD_GET(mask, mask)

#endif /* _SHIM_LINUX_BITFIELD_H */
