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

#include "task/runner.h"

#define PIECE_ALIGN	SZ_4K
#define SHARED_SIZE	(YONDER_WIRE_PIECE_MAX + PIECE_ALIGN)

/* The process gets the shared buffer here, and the socket as its standard input. */
#define SHARED_FD	3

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
	if (runner->shared)
		munmap(runner->shared, SHARED_SIZE);
}

void runner_interrupt(struct runner *runner)
{
	shutdown(runner->socket, SHUT_RDWR);
}

void *runner_piece(const struct runner *runner, u64 offset)
{
	return runner->shared + offset % PIECE_ALIGN;
}

/* Sealed, so that the process cannot take the pages away from under the server. */
static int open_shared(struct runner *runner, int fd)
{
	void *shared;

	if (ftruncate(fd, SHARED_SIZE) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		return errno;
	shared = mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared == MAP_FAILED)
		return errno;
	runner->shared = shared;
	return 0;
}

static int spawn(struct runner *runner, const char *path, int shared_fd)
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
	if (posix_spawn_file_actions_adddup2(&files, runner->far_socket, STDIN_FILENO) ||
	    posix_spawn_file_actions_adddup2(&files, shared_fd, SHARED_FD) ||
	    posix_spawn_file_actions_addclosefrom_np(&files, SHARED_FD + 1))
		err = ENOMEM;
	else
		err = posix_spawn(&runner->pid, "/proc/self/exe", &files, &attr, argv, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attr);
	return err;
}

int runner_spawn(struct runner *runner, const char *path, struct task_cmd *cmd)
{
	int fd = memfd_create("yonder-piece", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int err = fd < 0 ? errno : open_shared(runner, fd);

	if (!err)
		err = spawn(runner, path, fd);
	if (fd >= 0)
		close(fd);
	close(runner->far_socket);
	runner->far_socket = -1;
	if (!err)
		return 0;
	runner->pid = 0;
	return task_cmd_fail(cmd, ENOMEM, "cannot start a process for it: %s", strerror(err));
}

/* Takes its children too. One that has ended already keeps its own status. */
int runner_kill(struct runner *runner)
{
	int status = 0;

	if (!runner->pid)
		return 0;
	kill(-runner->pid, SIGKILL);
	while (waitpid(runner->pid, &status, 0) < 0 && errno == EINTR)
		;
	runner->pid = 0;
	return status;
}

static bool send_cmd(int socket, const struct task_cmd *cmd)
{
	return TEMP_FAILURE_RETRY(send(socket, cmd, sizeof(*cmd), MSG_NOSIGNAL)) ==
	       sizeof(*cmd);
}

static bool receive_cmd(int socket, struct task_cmd *cmd)
{
	return TEMP_FAILURE_RETRY(recv(socket, cmd, sizeof(*cmd), 0)) == sizeof(*cmd);
}

void runner_execute(struct runner *runner, struct task_cmd *cmd)
{
	int status;

	if (send_cmd(runner->socket, cmd) && receive_cmd(runner->socket, cmd)) {
		if (cmd->status && cmd->status != -EINVAL && cmd->status != -ENOEXEC)
			cmd->status = -EREMOTEIO;
		return;
	}
	status = runner_kill(runner);
	if (WIFSIGNALED(status))
		task_cmd_fail(cmd, EREMOTEIO, "it crashed: %s", strsignal(WTERMSIG(status)));
	else
		task_cmd_fail(cmd, EREMOTEIO, "it exited with status %d", WEXITSTATUS(status));
}

/* The server is protected from the OOM killer. Its tasks are to be the first to go. */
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

static const struct yonder_task *load(const char *path, struct task_cmd *cmd)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const struct yonder_task *code = library ? dlsym(library, "yonder_task") : NULL;

	if (!code)
		task_cmd_fail(cmd, ENOEXEC, "%s", dlerror() ?: "yonder_task is NULL");
	return code;
}

/* A server that died before PR_SET_PDEATHSIG shows as the end of the socket. */
int runner_main(const char *path)
{
	struct runner runner = { .socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, SHARED_FD + 1) };
	static struct task_cmd cmd;
	struct task task = {};

	give_up_rights();
	runner.shared = mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, SHARED_FD, 0);
	close(SHARED_FD);
	if (runner.shared == MAP_FAILED || !freopen("/dev/null", "r", stdin) ||
	    !receive_cmd(runner.socket, &cmd))
		return EXIT_FAILURE;

	/* What the task prints goes to the server's log, and it ends by SIGKILL. */
	setlinebuf(stdout);
	task.code = load(path, &cmd);
	if (task.code)
		task_execute(&task, &cmd, NULL);
	if (!(cmd.flags & YONDER_WIRE_TASK_WRITES))
		mprotect(runner.shared, SHARED_SIZE, PROT_READ);

	while (send_cmd(runner.socket, &cmd) && task.code &&
	       receive_cmd(runner.socket, &cmd))
		task_execute(&task, &cmd, runner_piece(&runner, cmd.offset));
	task_end(&task);
	return EXIT_SUCCESS;
}
