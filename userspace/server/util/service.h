/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_SERVICE_H
#define _YONDERD_SERVICE_H

/* Tell the service manager, if there is one, that clients can connect. */
void service_ready(void);

/*
 * Tell the service manager that starting or stopping has got further, so that it
 * waits ten minutes more. Any thread may call this, as often as it likes.
 */
void service_progress(void);

#endif /* _YONDERD_SERVICE_H */
