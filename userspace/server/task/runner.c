// SPDX-License-Identifier: GPL-2.0-only

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <linux/sizes.h>

#include "runner.h"

#define PIECE_ALIGN	SZ_4K
#define WINDOW_SIZE	(YONDER_WIRE_PIECE_MAX + PIECE_ALIGN)

/* The process gets the window here, and the socket as its standard input. */
#define WINDOW_FD	3

int runner_init(struct runner *runner)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	*runner = (struct runner){ .socket = pair[0], .far_socket = pair[1] };
	return 0;
}

void runner_destroy(struct runner *runner)
{
	close(runner->socket);
	if (runner->far_socket >= 0)
		close(runner->far_socket);
	if (runner->window)
		munmap(runner->window, WINDOW_SIZE);
}

void runner_interrupt(struct runner *runner)
{
	shutdown(runner->socket, SHUT_RDWR);
}

void *runner_piece(const struct runner *runner, u64 offset)
{
	return runner->window + offset % PIECE_ALIGN;
}

/* Sealed, so that the process cannot take the pages away from under the server. */
static int open_window(struct runner *runner, int fd)
{
	void *window;

	if (ftruncate(fd, WINDOW_SIZE) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		return errno;
	window = mmap(NULL, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (window == MAP_FAILED)
		return errno;
	runner->window = window;
	return 0;
}

static int spawn(struct runner *runner, const char *program, const char *path, int window_fd)
{
	char *const argv[] = { "yonderd", RUNNER_OPTION, (char *)path, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attr;
	sigset_t none, all;
	int err;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attr);
	posix_spawnattr_setsigmask(&attr, &none);
	posix_spawnattr_setsigdefault(&attr, &all);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
					POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&files);
	err = posix_spawn_file_actions_adddup2(&files, runner->far_socket, STDIN_FILENO) ?:
	      posix_spawn_file_actions_adddup2(&files, window_fd, WINDOW_FD) ?:
	      posix_spawn_file_actions_addclosefrom_np(&files, WINDOW_FD + 1) ?:
	      posix_spawn(&runner->pid, program, &files, &attr, argv, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attr);
	return err;
}

int runner_spawn(struct runner *runner, const char *program, const char *path, struct order *order)
{
	int fd = memfd_create("yonder-piece", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int err = fd < 0 ? errno : open_window(runner, fd) ?: spawn(runner, program, path, fd);

	if (fd >= 0)
		close(fd);
	close(runner->far_socket);
	runner->far_socket = -1;
	if (!err)
		return 0;
	runner->pid = 0;
	return order_fail(order, ENOMEM, "cannot start a process for it: %s", strerror(err));
}

/* Takes its children too. One that has ended already keeps its own status. */
static int reap(struct runner *runner)
{
	int status = 0;

	kill(-runner->pid, SIGKILL);
	while (waitpid(runner->pid, &status, 0) < 0 && errno == EINTR)
		;
	runner->pid = 0;
	return status;
}

void runner_kill(struct runner *runner)
{
	if (runner->pid)
		reap(runner);
}

static bool send_order(int socket, const struct order *order)
{
	return TEMP_FAILURE_RETRY(send(socket, order, sizeof(*order), MSG_NOSIGNAL)) ==
	       sizeof(*order);
}

static bool receive_order(int socket, struct order *order)
{
	return TEMP_FAILURE_RETRY(recv(socket, order, sizeof(*order), 0)) == sizeof(*order);
}

void runner_obey(struct runner *runner, struct order *order)
{
	int status;

	if (send_order(runner->socket, order) && receive_order(runner->socket, order)) {
		if (order->status && order->status != -EINVAL && order->status != -ENOEXEC)
			order->status = -EREMOTEIO;
		return;
	}
	status = reap(runner);
	if (WIFSIGNALED(status))
		order_fail(order, EREMOTEIO, "it crashed: %s", strsignal(WTERMSIG(status)));
	else
		order_fail(order, EREMOTEIO, "it exited with status %d", WEXITSTATUS(status));
}

/* The server is shielded from the OOM killer. Its tasks are to be the first to go. */
static void give_up_rights(void)
{
	FILE *score = fopen("/proc/self/oom_score_adj", "we");

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_NAME, "yonderd-task");
	if (score) {
		fputs("1000", score);
		fclose(score);
	}
}

static const struct yonder_task *load(const char *path, struct order *order)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const struct yonder_task *code = library ? dlsym(library, "yonder_task") : NULL;

	if (!code)
		order_fail(order, ENOEXEC, "%s", dlerror() ?: "yonder_task is NULL");
	return code;
}

/* A server that died before PR_SET_PDEATHSIG shows as the end of the socket. */
int runner_main(const char *path)
{
	struct runner runner = { .socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, WINDOW_FD + 1) };
	static struct order order;
	struct task task = {};

	give_up_rights();
	runner.window = mmap(NULL, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, WINDOW_FD, 0);
	close(WINDOW_FD);
	if (runner.window == MAP_FAILED || !freopen("/dev/null", "r", stdin) ||
	    !receive_order(runner.socket, &order))
		return EXIT_FAILURE;

	/* What the task prints goes to the server's log, and it ends by SIGKILL. */
	setlinebuf(stdout);
	task.code = load(path, &order);
	if (task.code)
		task_obey(&task, &order, NULL);
	if (!(order.flags & YONDER_WIRE_TASK_WRITES))
		mprotect(runner.window, WINDOW_SIZE, PROT_READ);

	while (send_order(runner.socket, &order) && task.code &&
	       receive_order(runner.socket, &order))
		task_obey(&task, &order, runner_piece(&runner, order.offset));
	task_end(&task);
	return EXIT_SUCCESS;
}
