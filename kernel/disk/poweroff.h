/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Noticing that this host is trying to go down.
 *
 * A reboot notifier comes too late for a disk that waits without limit. Before
 * they call reboot(2), "poweroff -f" and its kin call sync(2), and systemd's last
 * stage turns swap off. Neither can be interrupted or tells the kernel why it is
 * done, so the only sign is that such a program is there.
 */
#ifndef _YONDER_DISK_POWEROFF_H
#define _YONDER_DISK_POWEROFF_H

#include <linux/types.h>

/* Does not sleep. The answer is a second old, so ask again for as long as it matters. */
bool yonder_poweroff_pending(void);

void yonder_poweroff_exit(void);

#endif /* _YONDER_DISK_POWEROFF_H */
