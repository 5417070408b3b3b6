// SPDX-License-Identifier: GPL-2.0-only
/* yonder doctor: the usual causes of trouble, each with the command that mends it. */
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <yonder/redo.h>

#include "../../server/memlock.h"
#include "../cli.h"
#include "../clock.h"
#include "../selftest.h"
#include "files.h"
#include "machine.h"

/* What the kernel sets aside of an Ethernet frame for RoCE's headers. */
#define ROCE_HEADERS	96
#define RDMA_MTU_MAX	4096

/* Less than this is no limit that anybody has set with a server in mind. */
#define MEMLOCK_SMALL	(1ULL << 30)

#define WAIT_DEFAULT	5
#define WAIT_MAX	3600
#define POLL_US		50000

#define KEY_FILE	"/etc/yonder/pool.key"
#define PORT		"/sys/class/infiniband/%s/ports/%s"

enum verdict {
	VERDICT_OK,
	VERDICT_NOTE,		/* it stands in the way of some uses only */
	VERDICT_FAULT,
};

struct exam {
	json_object *findings;
	json_object *mends;	/* of the latest finding */
	const char *sudo;
	int faults;
};

/* One port of an RDMA device. Only RoCE has a @netdev. */
struct port {
	const char *device;
	struct phrase netdev;
	unsigned long mtu;
	bool active;
	bool iwarp;
};

__printf(1, 0) static json_object *vformat(const char *format, va_list args)
{
	char text[512];

	vsnprintf(text, sizeof(text), format, args);
	return json_object_new_string(text);
}

__printf(4, 5)
static void find(struct exam *exam, enum verdict verdict, const char *check, const char *format,
		 ...)
{
	static const char *const names[] = { "ok", "note", "fault" };
	json_object *finding = json_append(exam->findings, json_new());
	va_list args;

	json_add_text(finding, "check", check);
	json_add_text(finding, "verdict", names[verdict]);
	va_start(args, format);
	json_add(finding, "text", vformat(format, args));
	va_end(args);
	exam->mends = json_new_array();
	json_add(finding, "mend", exam->mends);
	exam->faults += verdict == VERDICT_FAULT;
}

/* A line of shell. One that is for another host says so in a comment. */
__printf(2, 3) static void mend(struct exam *exam, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	json_append(exam->mends, vformat(format, args));
	va_end(args);
}

/* That of the default route, or else of any. */
static struct phrase likely_netdev(void)
{
	FILE *routes = file_open("/proc/net/route");
	struct phrase netdev = { "NETDEV" };
	char line[256], name[IF_NAMESIZE];
	unsigned int destination;
	bool found = false;

	while (routes && fgets(line, sizeof(line), routes)) {
		if (sscanf(line, "%15s %8x", name, &destination) != 2 || !strcmp(name, "Iface"))
			continue;
		if (!found || !destination)
			snprintf(netdev.text, sizeof(netdev.text), "%s", name);
		found = true;
		if (!destination)
			break;
	}
	if (routes)
		fclose(routes);
	return netdev;
}

static void mend_with_soft_roce(struct exam *exam, const char *netdev)
{
	int nr = 0;

	while (file_exists("/sys/class/infiniband/rxe%d", nr))
		nr++;
	mend(exam, "%smodprobe rdma_rxe && %srdma link add rxe%d type rxe netdev %s", exam->sudo,
	     exam->sudo, nr, netdev);
}

/* Intel's E810 does either, one at a time. The others do iWARP alone. */
static void mend_iwarp(struct exam *exam, const char *device)
{
	static const char *const settings[] = { "iwarp value false", "roce value true" };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		mend(exam,
		     "%sdevlink dev param set pci/\"$(basename \"$(realpath /sys/class/infiniband/%s/device)\")\" name enable_%s cmode runtime",
		     exam->sudo, device, settings[i]);
	mend(exam, "# or, on a NIC that cannot:");
	mend_with_soft_roce(exam, likely_netdev().text);
}

static struct port read_port(const char *device, const char *nr)
{
	struct port port = { device, file_line(PORT "/gid_attrs/ndevs/0", device, nr) };

	port.active = strstr(file_line(PORT "/state", device, nr).text, "ACTIVE");
	port.iwarp = strstr(file_line("/sys/class/infiniband/%s/node_type", device).text, "RNIC");
	if (*port.netdev.text)
		port.mtu = strtoul(file_line("/sys/class/net/%s/mtu", port.netdev.text).text, NULL,
				   10);
	return port;
}

static unsigned int rdma_mtu(unsigned long link_mtu)
{
	unsigned int mtu = RDMA_MTU_MAX;

	while (mtu && mtu + ROCE_HEADERS > link_mtu)
		mtu /= 2;
	return mtu;
}

static bool port_works(const struct port *port)
{
	return port->active && !port->iwarp &&
	       (!port->mtu || rdma_mtu(port->mtu) >= YONDER_PACKET_MIN);
}

static void report_port(struct exam *exam, const struct port *port, enum verdict if_bad)
{
	const char *netdev = port->netdev.text;

	if (port->iwarp) {
		find(exam, if_bad, "rdma", "%s speaks iWARP; switch it to RoCE, or use Soft-RoCE",
		     port->device);
		mend_iwarp(exam, port->device);
	} else if (!port->active) {
		find(exam, if_bad, "rdma", "a port of %s is down", port->device);
		if (*netdev)
			mend(exam, "%sip link set dev %s up", exam->sudo, netdev);
		else
			mend(exam, "%sopensm -B  # if it has a cable, and no subnet manager",
			     exam->sudo);
	} else if (!port_works(port)) {
		find(exam, if_bad, "mtu", "%s has an MTU of %lu, too small for RDMA packets of %d",
		     netdev, port->mtu, YONDER_PACKET_MIN);
		mend(exam, "%sip link set dev %s mtu 1500", exam->sudo, netdev);
	} else if (*netdev) {
		find(exam, VERDICT_OK, "rdma", "%s is up on %s, with an RDMA MTU of %u",
		     port->device, netdev, rdma_mtu(port->mtu));
	} else {
		find(exam, VERDICT_OK, "rdma", "%s is up", port->device);
	}
}

/* One port that works is enough: an idle second one is no fault. */
static void check_rdma(struct exam *exam, const char *wanted_on)
{
	glob_t devices = file_names("/sys/class/infiniband/*");
	struct port *ports = NULL;
	bool any_works = false;
	size_t nr = 0;

	for (size_t i = 0; i < devices.gl_pathc; i++) {
		glob_t numbers = file_names(PORT, devices.gl_pathv[i], "*");

		for (size_t j = 0; j < numbers.gl_pathc; j++, nr++) {
			ports = need(reallocarray(ports, nr + 1, sizeof(*ports)));
			ports[nr] = read_port(devices.gl_pathv[i], numbers.gl_pathv[j]);
			any_works |= port_works(&ports[nr]);
		}
		globfree(&numbers);
	}
	for (size_t i = 0; i < nr; i++)
		report_port(exam, &ports[i], any_works ? VERDICT_NOTE : VERDICT_FAULT);
	if (!nr) {
		find(exam, VERDICT_FAULT, "rdma",
		     "no RDMA device; load your NIC's driver, or use Soft-RoCE");
		mend_with_soft_roce(exam, *wanted_on ? wanted_on : likely_netdev().text);
	}
	free(ports);
	globfree(&devices);
}

static void check_memlock(struct exam *exam, uint64_t lend)
{
	uint64_t limit = machine_memlock();

	if (limit == UINT64_MAX) {
		find(exam, VERDICT_OK, "memlock", "this user may lock any amount of memory");
		return;
	}
	if (limit >= (lend ? memlock_needed(lend, MEMLOCK_HOSTS) : MEMLOCK_SMALL)) {
		find(exam, VERDICT_OK, "memlock", "the memlock limit is %s", text_size(limit).text);
		return;
	}
	if (lend && limit < memlock_needed(lend, 1))
		find(exam, VERDICT_FAULT, "memlock", "the memlock limit is %s, too low to lend %s",
		     text_size(limit).text, text_size(lend).text);
	else if (lend)
		find(exam, VERDICT_NOTE, "memlock",
		     "the memlock limit is %s; lending %s to %d hosts takes %s",
		     text_size(limit).text, text_size(lend).text, MEMLOCK_HOSTS,
		     text_size(memlock_needed(lend, MEMLOCK_HOSTS)).text);
	else
		find(exam, VERDICT_NOTE, "memlock",
		     "the memlock limit of %s bounds what this user can lend or register",
		     text_size(limit).text);
	mend(exam, "%sprlimit --pid $$ --memlock=unlimited  # for this shell", exam->sudo);
	mend(exam, "echo \"$USER - memlock unlimited\" | %stee -a %s  # for later logins",
	     exam->sudo, "/etc/security/limits.d/yonder.conf");
}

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

/* Returns whether the module can be asked about its servers. */
static bool check_module(struct exam *exam)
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

/* Without the port or brackets. */
static struct phrase host_of(const char *addr)
{
	const char *end = strrchr(addr, ':') ?: strchr(addr, '\0');
	int bracket = *addr == '[';
	struct phrase host;

	snprintf(host.text, sizeof(host.text), "%.*s", (int)(end - addr) - 2 * bracket,
		 addr + bracket);
	return host;
}

/* The interface that the module has found no RDMA device on, or nothing. */
static struct phrase bare_netdev(const struct yonder_server_info *server)
{
	struct phrase netdev = {};
	char end = '\0';

	if (server->status == YONDER_STATUS_UP ||
	    sscanf(server->error, "no RDMA device on %15[^; ]%c", netdev.text, &end) != 2 ||
	    end != ';')
		*netdev.text = '\0';
	return netdev;
}

static void mend_no_device(struct exam *exam, const struct yonder_server_info *server)
{
	struct phrase netdev = bare_netdev(server);

	mend_with_soft_roce(exam, *netdev.text ? netdev.text : likely_netdev().text);
}

static void mend_no_roce(struct exam *exam, const struct yonder_server_info *server)
{
	char device[64];

	if (sscanf(server->error, "RDMA device %63s", device) == 1)
		mend_iwarp(exam, device);
}

/* Shell for the interface that leads to @server. */
#define NETDEV_TO	"\"$(ip -o route get %s | grep -oP ' dev \\K\\S+')\""

static void mend_mtu(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "%sip link set dev " NETDEV_TO " mtu 1500", exam->sudo,
	     host_of(server->addr).text);
}

static void mend_mtu_mismatch(struct exam *exam, const struct yonder_server_info *server)
{
	mend_mtu(exam, server);
	mend(exam, "# or give the server's link, and the switches, this host's MTU");
}

static void mend_key(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "%syonder key load " KEY_FILE "  # a copy of the server's --key-file",
	     exam->sudo);
}

static void mend_no_auth(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "yonderd --listen %s --size SIZE --key-file " KEY_FILE "  # on %s", server->addr,
	     host_of(server->addr).text);
}

static void mend_version(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "sudo apt-get install --only-upgrade yonder yonder-dkms  # here and on %s",
	     host_of(server->addr).text);
}

static void mend_stopped(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "sudo systemctl start yonderd  # on %s; or: yonderd --listen %s ...",
	     host_of(server->addr).text, server->addr);
}

static void mend_listing(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "%syonder server remove '%s'", exam->sudo, server->addr);
}

static void mend_route(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "%sip route replace %s dev %s", exam->sudo, host_of(server->addr).text,
	     likely_netdev().text);
}

static void mend_busy(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "sudo prlimit --pid \"$(pidof -s yonderd)\" --memlock=unlimited  # on %s",
	     host_of(server->addr).text);
}

static void mend_silence(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "ping -c 3 %s  # if it answers: 'yonder doctor' there, and open UDP port 4791",
	     host_of(server->addr).text);
	mend(exam, "%syonder server remove '%s'  # if it is gone for good", exam->sudo,
	     server->addr);
}

static void mend_locks(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam,
	     "yonderd --listen %s --locks auto --threads auto ...  # on %s, or in yonder.conf",
	     server->addr, host_of(server->addr).text);
}

static void mend_removed(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "rdma link  # the module reconnects once the device is back");
}

/* The module says why in a sentence. The first row that has words of it counts. */
static const struct cause {
	const char *words;
	const char *check;
	void (*mend)(struct exam *exam, const struct yonder_server_info *server);
} causes[] = {
	{ "no RDMA device",		"rdma",		mend_no_device },
	{ "neither InfiniBand nor",	"rdma",		mend_no_roce },
	{ "was removed",		"rdma",		mend_removed },
	{ "keep its locks",		"atomics",	mend_locks },
	{ "MTU mismatch",		"mtu",		mend_mtu_mismatch },
	{ "RDMA MTU",			"mtu",		mend_mtu },
	{ "--no-auth",			"key",		mend_no_auth },
	{ " key",			"key",		mend_key },
	{ "protocol version",		"version",	mend_version },
	{ "no room for another",	"memlock",	mend_busy },
	{ "nothing listens",		"server",	mend_stopped },
	{ "closed the connection",	"server",	mend_stopped },
	{ "not a yonderd",		"server",	mend_listing },
	{ "the same server as",		"server",	mend_listing },
	{ "no route",			"server",	mend_route },
	{ "",				"server",	mend_silence },
};

static void check_server(struct exam *exam, const struct yonder_server_info *server)
{
	const struct cause *cause = causes;

	if (server->status != YONDER_STATUS_UP) {
		while (!strstr(server->error, cause->words))
			cause++;
		find(exam, VERDICT_FAULT, cause->check, "%s is not up: %s", server->addr,
		     *server->error ? server->error : "unreachable: no answer yet");
		cause->mend(exam, server);
	} else if (strstr(server->error, "no verb has completed")) {
		/* Heartbeats are small, and get through a switch that drops full packets. */
		find(exam, VERDICT_NOTE, "mtu",
		     "%s is up, but once lost verbs while it answered heartbeats; a switch's MTU?",
		     server->addr);
		mend_mtu(exam, server);
	} else {
		find(exam, VERDICT_OK, "server", "%s is up, with %s free of %s", server->addr,
		     text_size(server->free).text, text_size(server->capacity).text);
	}
}

static void check_features(struct exam *exam, const struct yonder_server_info *server)
{
	if (selftest_lacks_atomics(server)) {
		find(exam, VERDICT_FAULT, "atomics",
		     "%s takes locks by atomics, which failed this host's test: %s; writes to indexes and regions' atomics fail there",
		     server->addr, selftest_reason(server->atomics_test));
		mend_locks(exam, server);
	} else if (server->flags & YONDER_SERVER_SERVED_LOCKS) {
		find(exam, VERDICT_OK, "atomics", "%s serves its locks, and needs no atomics",
		     server->addr);
	} else {
		find(exam, VERDICT_OK, "atomics", "%s takes locks by atomics, which work from here",
		     server->addr);
	}
	find(exam, VERDICT_OK, "inline", "inline data to %s is %s: %s", server->addr,
	     server->inline_test == YONDER_TEST_PASSED ? "on" : "off, which is harmless",
	     selftest_reason(server->inline_test));
}

/* Once each has had its first try, or the time is up. */
static int list_servers(struct yonder_server_info **servers, double seconds)
{
	uint64_t deadline = now_ns() + (uint64_t)(seconds * NS_PER_SEC);

	for (;;) {
		int nr = must(yonder_server_list(servers));
		bool settled = true;

		for (int i = 0; i < nr; i++)
			settled &= (*servers)[i].status != YONDER_STATUS_CONNECTING;
		if (settled || now_ns() >= deadline)
			return nr;
		free(*servers);
		usleep(POLL_US);
	}
}

static void check_borrower(struct exam *exam, double wait)
{
	struct yonder_server_info *servers = NULL;
	bool usable = check_module(exam);
	int nr = usable ? list_servers(&servers, wait) : 0;
	struct phrase netdev = {};

	for (int i = 0; i < nr && !*netdev.text; i++)
		netdev = bare_netdev(&servers[i]);
	check_rdma(exam, netdev.text);
	if (usable && !nr) {
		find(exam, VERDICT_FAULT, "server", "this host lists no servers");
		mend(exam, "%syonder server add ADDR", exam->sudo);
	}
	for (int i = 0; i < nr; i++) {
		check_server(exam, &servers[i]);
		if (servers[i].status == YONDER_STATUS_UP)
			check_features(exam, &servers[i]);
	}
	free(servers);
}

static void print_line(const char *label, json_object *text)
{
	printf("%-7s", label);
	text_write_escaped(stdout, bytes_of(json_object_get_string(text)), "");
	putchar('\n');
}

static void print_findings(const struct exam *exam)
{
	for (size_t i = 0; i < json_object_array_length(exam->findings); i++) {
		json_object *finding = json_object_array_get_idx(exam->findings, i);
		json_object *mends = json_object_object_get(finding, "mend");
		const char *verdict = json_object_get_string(json_object_object_get(finding,
										    "verdict"));

		print_line(strcmp(verdict, "fault") ? verdict : "FAULT",
			   json_object_object_get(finding, "text"));
		for (size_t j = 0; j < json_object_array_length(mends); j++)
			print_line("         ", json_object_array_get_idx(mends, j));
	}
}

static int doctor(const struct args *args)
{
	struct exam exam = { .sudo = machine_is_root() ? "" : "sudo " };
	double wait = arg_real(args, "wait", WAIT_MAX, WAIT_DEFAULT);
	uint64_t lend = arg_size(args, "lend", 1ULL << 46, 0);

	exam.findings = json_new_array();
	if (arg_flag(args, "lend"))
		check_rdma(&exam, "");
	else
		check_borrower(&exam, wait);
	check_memlock(&exam, lend);

	if (arg_flag(args, "json"))
		output_json(exam.findings);
	else
		print_findings(&exam);
	json_object_put(exam.findings);
	return exam.faults ? EXIT_NEGATIVE : EXIT_DONE;
}

const struct command doctor_commands[] = {
	{
		.name = "doctor",
		.operands = "",
		.summary = "find what is wrong, and print the command that mends it",
		.example = "--lend 64G",
		.options = OPTIONS({ "lend", "SIZE",
				     "check for running a server instead, which needs no module" },
				   { "wait", "SECONDS", "for first tries at connecting (5)" },
				   OPTION_JSON),
		.run = doctor,
	},
	{}
};
