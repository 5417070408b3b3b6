// SPDX-License-Identifier: GPL-2.0-only
/* The module: installed, loaded, open to this user, and of this program's version. */
#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "../watch/files.h"
#include "checks.h"

static bool module_is_installed(const char *release)
{
	FILE *list = file_open("/lib/modules/%s/modules.dep", release);
	bool installed = false;
	char *line = NULL;
	size_t size;

	while (list && !installed && getline(&line, &size, list) > 0)
		installed = strstr(line, "/yonder.ko");
	if (list)
		fclose(list);
	free(line);
	return installed;
}

/* Only the service passes the servers of that file to the module. */
static bool service_is_set_up(void)
{
	return file_exists("/etc/yonder/yonder.conf") && file_exists(KEY_FILE);
}

static void report_unloaded(struct exam *exam)
{
	struct utsname names;

	uname(&names);
	if (module_is_installed(names.release)) {
		find(exam, VERDICT_FAULT, "module", "the module is not loaded");
	} else {
		find(exam, VERDICT_FAULT, "module",
		     "the module is not loaded, nor installed for Linux %s", names.release);
		mend(exam, "%sdkms autoinstall  # or, in the source tree: %smake install",
		     exam->sudo, exam->sudo);
	}
	if (service_is_set_up())
		mend(exam, "%ssystemctl restart yonder", exam->sudo);
	else
		mend(exam, "%smodprobe yonder", exam->sudo);
}

bool check_module(struct exam *exam)
{
	struct yonder_version version;
	int err = yonder_module_version(&version);
	bool fits;

	if (err && !file_exists("/sys/module/yonder")) {
		report_unloaded(exam);
	} else if (err == -EACCES) {
		find(exam, VERDICT_FAULT, "access", "%s", yonder_error());
		mend(exam, "%susermod -aG yonder \"$USER\"  # and log in again", exam->sudo);
	} else if (err) {
		find(exam, VERDICT_FAULT, "module", "%s", yonder_error());
		mend(exam, "%smknod -m 660 /dev/yonder c $(tr : ' ' </sys/class/misc/yonder/dev)",
		     exam->sudo);
	}
	if (err)
		return false;

	fits = version.abi == YONDER_ABI_VERSION;
	if (fits && !strcmp(version.release, YONDER_VERSION)) {
		find(exam, VERDICT_OK, "module", "module %s is loaded", version.release);
		return true;
	}
	find(exam, fits ? VERDICT_NOTE : VERDICT_FAULT, "version",
	     "version mismatch: the loaded module is %s (ABI %u), and this program %s (ABI %d)",
	     version.release, version.abi, YONDER_VERSION, YONDER_ABI_VERSION);
	if (service_is_set_up())
		mend(exam, "%ssystemctl restart yonder  # once both are of one version",
		     exam->sudo);
	else
		mend(exam,
		     "%smodprobe -r yonder && %smodprobe yonder  # once both are of one version",
		     exam->sudo, exam->sudo);
	return fits;
}
