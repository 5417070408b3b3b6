// SPDX-License-Identifier: GPL-2.0-only
/*
 * yonder disk setup: attaching a disk with nobody watching, as at boot.
 *
 * Two rules keep data safe. A region is missing only if every server says so,
 * and it is formatted only if it reads as zeros while this host alone has it.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"

#define WAIT_DEFAULT	300
#define WAIT_MAX	1000000
#define RETRY_US	250000
#define CHUNK		(1 << 20)
#define CHUNK_ALIGN	4096

struct setup {
	const char *region;
	const char *format;
	const char *apart_from;
	struct phrase on;
	uint64_t size;			/* zero if it is not to be created */
	unsigned int flags;
	unsigned int timeout;
	struct yonder_object_info info;
	bool created;
};

/* A region that lay wholly on a lost server looks as if it had never been made. */
static int refuse_after_loss(const struct setup *setup)
{
	struct yonder_server_info *lost;
	int nr = yonder_loss_list(&lost);

	if (nr < 0)
		return nr;
	if (nr)
		die(EXIT_TROUBLE,
		    "'%s' may have been lost with server %s; restore it, or run 'yonder doctor --accept-loss' to get an empty one",
		    setup->region, lost->addr);
	free(lost);
	return 0;
}

static int create(struct setup *setup)
{
	bool swap = setup->format && !strcmp(setup->format, "swap");
	int err = swap ? 0 : refuse_after_loss(setup);

	if (err)
		return err;
	err = yonder_region_create(setup->region, setup->size,
				   *setup->on.text ? setup->on.text : NULL, setup->apart_from,
				   swap ? YONDER_CREATE_SWAP : 0);
	if (!err) {
		complain("created '%s', of %s", setup->region, text_size(setup->size).text);
		setup->created = true;
	}
	if (err && err != -EEXIST)
		return err;
	return yonder_object_stat(setup->region, YONDER_KIND_REGION, &setup->info);
}

static int find_or_create(struct setup *setup)
{
	int err = yonder_object_stat(setup->region, YONDER_KIND_REGION, &setup->info);

	if (err == -ENOENT && setup->size)
		err = create(setup);
	if (!err && setup->info.health >= YONDER_HEALTH_DAMAGED)
		die(EXIT_TROUBLE,
		    "a server has lost part of '%s'; to start afresh, run 'yonder region drop %s'",
		    setup->region, setup->region);
	return err;
}

/* The number of the disk that the region is on this host, or -1. */
static int attached_as(const struct setup *setup)
{
	struct yonder_disk_info *disks;
	int nr = must(yonder_disk_list(&disks)), number = -1;

	for (int i = 0; i < nr; i++)
		if (disks[i].id == setup->info.id && disks[i].flags == setup->flags)
			number = (int)disks[i].number;
	free(disks);
	return number;
}

/* EBUSY: the holder may be this host's last boot, which the servers will soon fence. */
static bool is_transient(const struct setup *setup, int err)
{
	/* The region to keep apart from may be on its way, by another line of the table. */
	if (err == -ENOENT)
		return setup->size && setup->apart_from;
	return err == -EHOSTDOWN || err == -ETIMEDOUT || err == -ECOMM || err == -EBUSY;
}

/* Returns the disk's number. Sets @fresh unless it was attached already. */
static int attach_with_retries(struct setup *setup, uint64_t seconds, bool *fresh)
{
	uint64_t deadline = now_ns() + seconds * NS_PER_SEC;

	for (bool first = true;; first = false) {
		int result = find_or_create(setup);
		const char *why = NULL;

		if (!result && setup->info.health == YONDER_HEALTH_UNREACHABLE) {
			why = "a server that holds part of it is down";
		} else if (!result) {
			result = attached_as(setup);
			*fresh = result < 0;
			if (*fresh)
				result = yonder_disk_attach(setup->region, setup->flags,
							    setup->timeout);
			if (result >= 0)
				return result;
		}
		if ((!why && !is_transient(setup, result)) || now_ns() >= deadline)
			die(EXIT_TROUBLE, "cannot set up '%s': %s", setup->region,
			    why ?: yonder_error());
		if (first)
			complain("waiting for '%s': %s", setup->region, why ?: yonder_error());
		usleep(RETRY_US);
	}
}

/* 1 if the disk's first @len bytes are all zeros, 0 if not, or a negative error number. */
static int is_blank(const char *path, uint64_t len)
{
	char *buf = need(aligned_alloc(CHUNK_ALIGN, CHUNK));
	int fd = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
	int result = fd < 0 ? -errno : 1;

	for (ssize_t got; result == 1 && len; len -= MIN(len, got)) {
		got = read(fd, buf, CHUNK);
		if (!got)
			break;
		result = got < 0 ? -errno : !buf[0] && !memcmp(buf, buf + 1, got - 1);
	}
	if (fd >= 0)
		close(fd);
	free(buf);
	return result;
}

/* To discard is to send zeros, and the disk holds nothing else. */
static char *no_discard_option(const char *format)
{
	if (bytes_start_with(bytes_of(format), "ext"))
		return "-Enodiscard";
	return !strcmp(format, "xfs") || !strcmp(format, "btrfs") ? "-K" : NULL;
}

static bool run_mkfs(const char *format, char *path)
{
	char *option = no_discard_option(format);
	struct phrase program = { "mkswap" };
	char *argv[4] = { program.text, option };
	posix_spawn_file_actions_t actions;
	int err, status;
	pid_t pid;

	argv[option ? 2 : 1] = path;
	if (strcmp(format, "swap") != 0)
		snprintf(program.text, sizeof(program.text), "mkfs.%s", format);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	err = posix_spawnp(&pid, program.text, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (err)
		complain("cannot run %s: %s", program.text, strerror(err));
	else if (waitpid(pid, &status, 0) != pid || status)
		complain("%s failed on %s", program.text, path);
	else
		return true;
	return false;
}

/* Leaves the disk attached only if it holds data, or has been formatted. */
static void format_if_blank(const struct setup *setup, char *path)
{
	/* A new region is zeros, unless another host has just formatted it. */
	int blank = is_blank(path, setup->created ? CHUNK : setup->info.size);
	sigset_t signals;

	if (!blank)
		return;
	if (blank < 0) {
		complain("cannot read %s: %s", path, strerror(-blank));
	} else {
		/* The next boot would take half a filesystem for data. */
		sigemptyset(&signals);
		sigaddset(&signals, SIGTERM);
		sigprocmask(SIG_BLOCK, &signals, NULL);
		if (run_mkfs(setup->format, path))
			return;
	}
	must(disk_detach_region(setup->region));
	if (blank > 0 && setup->created)
		must(yonder_object_drop(setup->region, YONDER_KIND_REGION));
	exit(EXIT_TROUBLE);
}

int disk_setup(const struct args *args)
{
	uint64_t seconds = arg_number(args, "wait", 0, WAIT_MAX, WAIT_DEFAULT);
	struct setup setup = {
		.region = args->operand[0],
		.format = arg_string(args, "format"),
		.apart_from = arg_string(args, "apart-from"),
		.size = arg_size(args, "size", YONDER_REGION_SIZE_MAX, 0),
		.flags = arg_flag(args, "read-only") ? YONDER_DISK_READ_ONLY : 0,
		.timeout = arg_number(args, "timeout", 1, YONDER_DISK_TIMEOUT_MAX, 0),
	};
	const char *on = arg_string(args, "on");
	struct phrase path;
	bool fresh;

	if (!setup.size && (on || setup.apart_from || arg_string(args, "size")))
		usage_error(args, "to create a region takes a --size above zero");
	if (setup.format && setup.flags)
		usage_error(args, "--format and --read-only contradict each other");
	if (on)
		setup.on = server_resolve(on);

	path = disk_path(attach_with_retries(&setup, seconds, &fresh));
	if (fresh && setup.format)
		format_if_blank(&setup, path.text);
	puts(path.text);
	return EXIT_DONE;
}
