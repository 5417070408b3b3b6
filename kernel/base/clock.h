/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gaps in this host's clock. A lease runs out by that clock, so it would outlast a
 * pause during which the clock stands still. Each report of such a pause counts as
 * a gap, and no lease is trusted again until the server has answered a heartbeat
 * from after it. A false report therefore costs only that wait.
 */
#ifndef _YONDER_CLOCK_H
#define _YONDER_CLOCK_H

#include <linux/types.h>

struct page;

/* How many gaps there may have been so far. Any context. */
u32 yonder_clock_gaps(void);

/*
 * The pages of <yonder/clock.h>, which programs may map for reading. Returns how
 * many there are, or zero if they could not show every report.
 */
#define YONDER_CLOCK_PAGES	2
unsigned int yonder_clock_pages(struct page *pages[YONDER_CLOCK_PAGES]);

int yonder_clock_init(void);
void yonder_clock_exit(void);

#endif /* _YONDER_CLOCK_H */
