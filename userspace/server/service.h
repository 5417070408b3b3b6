/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_SERVICE_H
#define _YONDERD_SERVICE_H

/* Tell the service manager, if there is one, that clients can connect. */
void service_ready(void);

#endif /* _YONDERD_SERVICE_H */
