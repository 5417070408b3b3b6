// SPDX-License-Identifier: GPL-2.0-only
/* yonder key. A key file holds 64 hex digits and a newline. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli.h"

#define POOL_KEY_SIZE	32
#define POOL_KEY_NAME	"yonder:pool"

static int key_new(const struct args *args)
{
	char key[POOL_KEY_SIZE], text[2 * POOL_KEY_SIZE + 1];
	const char *path = args->operand[0];
	int fd;

	if (getentropy(key, sizeof(key)))
		die(EXIT_TROUBLE, "cannot get random bytes: %s", strerror(errno));
	hex_encode(text, (struct bytes){ key, sizeof(key) });
	text[sizeof(text) - 1] = '\n';

	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 && errno == EEXIST)
		die(EXIT_TROUBLE, "%s exists, and a pool may depend on it; remove it first", path);
	if (fd < 0)
		die(EXIT_TROUBLE, "cannot create %s: %s", path, strerror(errno));

	errno = ENOSPC;		/* the meaning of a short write */
	if (write(fd, text, sizeof(text)) != sizeof(text) || fsync(fd) || close(fd)) {
		complain("cannot write %s: %s", path, strerror(errno));
		unlink(path);
		return EXIT_TROUBLE;
	}
	return EXIT_DONE;
}

static void read_key(const char *path, char key[POOL_KEY_SIZE])
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	char text[4 * POOL_KEY_SIZE];
	struct bytes digits = { text };
	struct stat status;

	if (file)
		digits.len = fread(text, 1, sizeof(text), file);
	if (!file || ferror(file) || fstat(fileno(file), &status))
		die(EXIT_TROUBLE, "cannot read %s: %s", path, strerror(errno));

	while (digits.len && isspace((unsigned char)digits.data[digits.len - 1]))
		digits.len--;
	while (digits.len && isspace((unsigned char)digits.data[0]))
		digits = (struct bytes){ digits.data + 1, digits.len - 1 };
	if (!feof(file) || digits.len != (size_t)2 * POOL_KEY_SIZE || !hex_decode(key, digits))
		die(EXIT_TROUBLE,
		    "%s is no pool key, which is %d hex digits; 'yonder key new' makes one", path,
		    2 * POOL_KEY_SIZE);
	if (S_ISREG(status.st_mode) && status.st_mode & 0004)
		complain("warning: every user can read %s; run 'chmod 600' on it", path);
	fclose(file);
}

static int key_load(const struct args *args)
{
	char key[POOL_KEY_SIZE];

	/* The real user decides whose keyring this is, and the module reads root's. */
	if (getuid())
		die(EXIT_TROUBLE, "only root can load the pool key; use sudo");
	read_key(args->operand[0], key);
	if (syscall(SYS_add_key, "logon", POOL_KEY_NAME, key, sizeof(key), KEY_SPEC_USER_KEYRING) <
	    0)
		die(EXIT_TROUBLE, "cannot add the key to root's keyring: %s", strerror(errno));
	return EXIT_DONE;
}

const struct command key_commands[] = {
	{
		.name = "key new",
		.operands = "FILE",
		.summary = "write a new pool key, to copy to every host and server",
		.example = "/etc/yonder/pool.key",
		.run = key_new,
	}, {
		.name = "key load",
		.operands = "FILE",
		.summary = "put the pool key in the kernel's keyring, before or after insmod",
		.example = "/etc/yonder/pool.key",
		.run = key_load,
	},
	{}
};
