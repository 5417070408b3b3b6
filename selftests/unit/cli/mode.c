// SPDX-License-Identifier: GPL-2.0-only
/* Modes mean to yonder what they mean to this machine's chmod(1). */
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kselftest_harness.h>

#include "common/text.h"
#include "mode.h"

/* What chmod(1) makes of a file of that mode. */
static mode_t by_chmod(const char *text, mode_t mode)
{
	char path[] = "/tmp/yonder-mode-XXXXXX";
	int fd = mkstemp(path);
	struct stat st = {};

	fchmod(fd, mode);
	if (!fork()) {
		execlp("chmod", "chmod", "--", text, path, NULL);
		_exit(127);
	}
	wait(NULL);
	fstat(fd, &st);
	close(fd);
	unlink(path);
	return st.st_mode & ALLPERMS;
}

TEST(agrees_with_chmod)
{
	static const char *const texts[] = {
		"+w", "-w", "=rw", "=", "+r,-x", "a+w", "go=", "u=r,g+w", "g=u", "o+g-w", "=u",
		"u+r-w+x", "+X", "a-x,a+X", "640", "0", "0640", "+w=g", "=r+w", "=u+g", "a-x+X",
		"go-X",
	};
	static const mode_t masks[] = { 0, 022, 077 }, modes[] = { 0600, 0666, 0751 };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(masks) * ARRAY_SIZE(modes); j++) {
			mode_t mask = masks[j / ARRAY_SIZE(modes)];
			mode_t before = modes[j % ARRAY_SIZE(modes)], after = before;

			umask(mask);
			EXPECT_TRUE(mode_apply(texts[i], &after));
			EXPECT_EQ(by_chmod(texts[i], before), after)
				TH_LOG("%s on %o, umask %o", texts[i], before, mask);
		}
	}
}

TEST(refuses_what_is_no_mode)
{
	static const char *const texts[] = {
		"", "u", "w", "g+w,", "+q", "g=uo", "1777", "68", "u+s", "-t", "g+ru",
		"640,u+x", " 640",
	};
	mode_t mode = 0;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		EXPECT_FALSE(mode_apply(texts[i], &mode))
			TH_LOG("'%s'", texts[i]);
	}
}

TEST_HARNESS_MAIN
