// SPDX-License-Identifier: GPL-2.0-only
/* One server: why it is not up, or what works with it. */
#include "../selftest.h"
#include "checks.h"

/* Without the port or brackets. */
static struct phrase host_of(const char *addr)
{
	const char *end = strrchr(addr, ':') ?: addr + strlen(addr);
	int bracket = *addr == '[';
	struct phrase host;

	snprintf(host.text, sizeof(host.text), "%.*s", (int)(end - addr) - 2 * bracket,
		 addr + bracket);
	return host;
}

struct phrase bare_netdev(const struct yonder_server_info *server)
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
	mend(exam, "%syonder server remove '%s' --force", exam->sudo, server->addr);
}

static void mend_stranger(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "journalctl -u yonderd  # on %s: is that the store that it should have?",
	     host_of(server->addr).text);
	mend(exam, "%syonder server remove '%s' --force  # or do without it", exam->sudo,
	     server->addr);
}

static void mend_clash(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "yonder index list; yonder region list  # copy the pool's out, and drop it");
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
	mend(exam, "%syonder server remove '%s' --force  # if it is switched off for good",
	     exam->sudo, server->addr);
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
	{ "the pool has another",	"server",	mend_clash },
	{ "clear its store",		"server",	mend_stranger },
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

static void check_connection(struct exam *exam, const struct yonder_server_info *server)
{
	const struct cause *cause = causes;

	if (server->status != YONDER_STATUS_UP) {
		while (!strstr(server->error, cause->words))
			cause++;
		find(exam, VERDICT_FAULT, cause->check, "%s is not up: %s", server->addr,
		     *server->error ? server->error : "unreachable: no answer yet");
		cause->mend(exam, server);
	} else if (!server->capacity) {
		find(exam, VERDICT_FAULT, "server", "%s is connected, but does not answer",
		     server->addr);
		mend_silence(exam, server);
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

void check_server(struct exam *exam, const struct yonder_server_info *server)
{
	check_connection(exam, server);
	if (server->status == YONDER_STATUS_UP)
		check_features(exam, server);
}
