/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keys and values to and from user space. Most are a few words long, and for
 * those copy_from_user() costs far more than the copy: hardening looks up the
 * arena's vmap area each time, under a lock that all CPUs share.
 *
 * The kernel's side is aligned to a word. Both return false on a fault.
 */
#ifndef _YONDER_API_UACCESS_H
#define _YONDER_API_UACCESS_H

#include <linux/kernel.h>
#include <linux/uaccess.h>

#define YONDER_COPY_SHORT	256

static inline bool yonder_copy_in(u8 *to, u64 address, u32 len)
{
	const u8 __user *from = u64_to_user_ptr(address);
	u32 i;

	if (!len)
		return true;
	if (len > YONDER_COPY_SHORT)
		return !copy_from_user(to, from, len);
	if (!user_read_access_begin(from, len))
		return false;

	for (i = 0; i + sizeof(long) <= len; i += sizeof(long))
		unsafe_get_user(*(long *)(to + i), (const long __user *)(from + i), fault);
	for (; i < len; i++)
		unsafe_get_user(to[i], from + i, fault);
	user_read_access_end();
	return true;
fault:
	user_read_access_end();
	return false;
}

static inline bool yonder_copy_out(u64 address, const u8 *from, u32 len)
{
	u8 __user *to = u64_to_user_ptr(address);
	u32 i;

	if (!len)
		return true;
	if (len > YONDER_COPY_SHORT)
		return !copy_to_user(to, from, len);
	if (!user_write_access_begin(to, len))
		return false;

	for (i = 0; i + sizeof(long) <= len; i += sizeof(long))
		unsafe_put_user(*(const long *)(from + i), (long __user *)(to + i), fault);
	for (; i < len; i++)
		unsafe_put_user(from[i], to + i, fault);
	user_write_access_end();
	return true;
fault:
	user_write_access_end();
	return false;
}

#endif /* _YONDER_API_UACCESS_H */
