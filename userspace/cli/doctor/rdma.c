// SPDX-License-Identifier: GPL-2.0-only
/* This host's RDMA devices. */
#include <net/if.h>
#include <stdlib.h>
#include <yonder/redo.h>

#include "../watch/files.h"
#include "../watch/machine.h"
#include "checks.h"

/* What the kernel sets aside of an Ethernet frame for RoCE's headers. */
#define ROCE_HEADERS	96
#define RDMA_MTU_MAX	4096

#define PORT		"/sys/class/infiniband/%s/ports/%s"

/* One port of an RDMA device. Only RoCE has a @netdev. */
struct port {
	const char *device;
	struct phrase netdev;
	unsigned long mtu;
	bool active;
	bool iwarp;
	bool gsi_failed;
};

struct phrase likely_netdev(void)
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

void mend_with_soft_roce(struct exam *exam, const char *netdev)
{
	int nr = 0;

	while (file_exists("/sys/class/infiniband/rxe%d", nr))
		nr++;
	mend(exam, "%smodprobe rdma_rxe && %srdma link add rxe%d type rxe netdev %s", exam->sudo,
	     exam->sudo, nr, netdev);
}

/* Intel's E810 does either, one at a time. The others do iWARP alone. */
void mend_iwarp(struct exam *exam, const char *device)
{
	static const char *const settings[] = { "iwarp value false", "roce value true" };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		mend(exam,
		     "%sdevlink dev param set pci/\"$(basename \"$(realpath /sys/class/infiniband/%s/device)\")\" name enable_%s cmode runtime",
		     exam->sudo, device, settings[i]);
	mend(exam, "# or, on a NIC that cannot:");
	mend_with_soft_roce(exam, likely_netdev().text);
}

/* Soft-RoCE gets there by sending while its interface is down. Only it has a "parent". */
static void mend_gsi(struct exam *exam, const char *device)
{
	struct phrase parent = file_line("/sys/class/infiniband/%s/parent", device);

	if (*parent.text)
		mend(exam, "%srdma link delete %s && %srdma link add %s type rxe netdev %s",
		     exam->sudo, device, exam->sudo, device, parent.text);
	else
		mend(exam, "%sreboot  # or reload the driver of %s", exam->sudo, device);
}

static struct port read_port(const char *device, const char *nr)
{
	struct port port = { device, file_line(PORT "/gid_attrs/ndevs/0", device, nr) };

	port.active = strstr(file_line(PORT "/state", device, nr).text, "ACTIVE");
	port.iwarp = strstr(file_line("/sys/class/infiniband/%s/node_type", device).text, "RNIC");
	port.gsi_failed = machine_gsi_failed(device, strtoul(nr, NULL, 10));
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
	return port->active && !port->iwarp && !port->gsi_failed &&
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
	} else if (port->gsi_failed) {
		/* Its link is up, so it is no idle spare. */
		find(exam, VERDICT_FAULT, "rdma",
		     "%s can make no connections: its GSI queue pair is in error, and stays so until the device is made again",
		     port->device);
		mend_gsi(exam, port->device);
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
void check_rdma(struct exam *exam, const char *wanted_on)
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
