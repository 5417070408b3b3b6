// SPDX-License-Identifier: GPL-2.0-only
/*
 * doctor, top and metrics on a host that is the current directory. Beside its
 * sys/, proc/ and lib/, these files stand for what is not read from files:
 *
 *	module		"ABI RELEASE", or "denied"
 *	servers		lines of "ADDR STATUS CAPACITY FREE ERROR..."
 *	objects		lines of "NAME KIND HEALTH SIZE REMOTE_BYTES [FLAGS]"
 *	gsi-DEVICE-PORT	exists if that port's GSI queue pair is in error
 *	memlock		the limit, for a user other than root
 *	selftest	"FLAGS INLINE_TEST ATOMICS_TEST", of the first server
 *	later/		takes the place of proc/yonder/ for the second sample
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "cli.h"
#include "watch/files.h"
#include "watch/machine.h"

#define ENTRIES_MAX 128

const char *const machine_root = ".";

bool machine_is_root(void)
{
	return !file_exists("/memlock");
}

uint64_t machine_memlock(void)
{
	return machine_is_root() ? UINT64_MAX : strtoull(file_line("/memlock").text, NULL, 10);
}

bool machine_gsi_failed(const char *device, unsigned int port)
{
	return file_exists("/gsi-%s-%u", device, port);
}

const char *yonder_error(void)
{
	return "the library's reason";
}

int yonder_module_version(struct yonder_version *version)
{
	struct phrase line = file_line("/module");

	if (sscanf(line.text, "%u %31s", &version->abi, version->release) == 2)
		return 0;
	return *line.text ? -EACCES : -ENODEV;
}

int yonder_server_list(struct yonder_server_info **servers)
{
	struct yonder_server_info *info;
	static int calls;
	char line[512];
	FILE *file;
	int nr = 0;

	if (!file_exists("/module"))
		return -ENODEV;
	if (++calls == 2)
		renameat2(AT_FDCWD, "later", AT_FDCWD, "proc/yonder", RENAME_EXCHANGE);
	file = need(file_open("/servers"));
	*servers = allocate(ENTRIES_MAX, sizeof(*info));
	for (info = *servers; nr < ENTRIES_MAX && fgets(line, sizeof(line), file); info++)
		nr += sscanf(line, "%63s %u %llu %llu %191[^\n]", info->addr, &info->status,
			     &info->capacity, &info->free, info->error) >= 4;
	fclose(file);
	info = *servers;
	if (sscanf(file_line("/selftest").text, "%u %u %u", &info->flags, &info->inline_test,
		   &info->atomics_test) != 3)
		return -EINVAL;
	return nr;
}

int yonder_loss_list(struct yonder_server_info **servers)
{
	*servers = allocate(1, sizeof(**servers));
	return sscanf(file_line("/loss").text, "%63s %191[^\n]", (*servers)->addr,
		      (*servers)->error) == 2;
}

int yonder_loss_accept(void)
{
	return remove("loss") && errno != ENOENT ? -errno : 0;
}

int yonder_object_list(unsigned int kind, struct yonder_object_info **objects, bool *partial)
{
	FILE *file = file_open("/objects");
	struct yonder_object_info *info;
	char line[512];
	int nr = 0;

	if (!file)
		return -EHOSTDOWN;
	*partial = false;
	*objects = allocate(ENTRIES_MAX, sizeof(*info));
	for (info = *objects; nr < ENTRIES_MAX && fgets(line, sizeof(line), file); info++)
		nr += sscanf(line, "%63s %u %u %llu %llu %u", info->name, &info->kind,
			     &info->health, &info->size, &info->remote_bytes, &info->flags) >= 5;
	fclose(file);
	return nr;
}

/* Every object has lost a share. Its server is listed unless the file "/unlisted" exists. */
int yonder_object_shares(const char *name, struct yonder_share **shares)
{
	FILE *unlisted = file_open("/unlisted");

	*shares = allocate(1, sizeof(**shares));
	(*shares)->health = YONDER_HEALTH_LOST;
	if (unlisted)
		fclose(unlisted);
	else
		strcpy((*shares)->addr, "10.0.0.2:9663");
	return 1;
}

int main(int argc, char **argv)
{
	static const struct command *const groups[] = {
		doctor_commands, top_commands, metrics_commands, NULL
	};

	return command_dispatch("Watch a pretended host.", groups, argv);
}
