// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#include "files.h"
#include "machine.h"

#define FORMAT_PATH(path, format)						\
	do {									\
		int used = snprintf(path, sizeof(path), "%s", machine_root);	\
		va_list args;							\
										\
		va_start(args, format);						\
		vsnprintf(path + used, sizeof(path) - used, format, args);	\
		va_end(args);							\
	} while (0)

FILE *file_open(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return fopen(path, "re");
}

bool file_exists(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return !access(path, F_OK);
}

struct phrase file_line(const char *format, ...)
{
	char path[PATH_MAX];
	struct phrase line;

	FORMAT_PATH(path, format);
	line = text_first_line(path);
	*strchrnul(line.text, '\n') = '\0';
	return line;
}

glob_t file_names(const char *format, ...)
{
	char pattern[PATH_MAX];
	glob_t found = {};

	FORMAT_PATH(pattern, format);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = strrchr(found.gl_pathv[i], '/') + 1;

		memmove(found.gl_pathv[i], name, strlen(name) + 1);
	}
	return found;
}
