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
	struct phrase line = {};
	char path[PATH_MAX];
	FILE *file;

	FORMAT_PATH(path, format);
	file = fopen(path, "re");
	if (!file)
		return line;
	if (!fgets(line.text, sizeof(line.text), file))
		*line.text = '\0';
	*strchrnul(line.text, '\n') = '\0';
	fclose(file);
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
