// SPDX-License-Identifier: GPL-2.0-only
/*
 * inet_pton_with_scope() would not do: it leaves the splitting to its caller, reads a port
 * with a leading zero as octal, and ignores what follows a '%'.
 */

#include <linux/ctype.h>
#include <linux/inet.h>
#include <net/ipv6.h>

#include "base/why.h"
#include "cluster/address.h"

#define NOT_AN_ADDRESS	"it must be an IPv4 address or a bracketed IPv6 one, then :PORT or nothing"
#define NOT_A_HOST	"it is not the address of one host"

/* Each of these returns what is wrong, or NULL. */

static const char *parse_port(const char *text, u16 *port)
{
	if (*text && *text != ':')
		return NOT_AN_ADDRESS;
	if (*text && (!isdigit(text[1]) || kstrtou16(text + 1, 10, port) || !*port))
		return "its port must be a number from 1 to 65535";
	return NULL;
}

static const char *parse_ipv4(const char *text, struct in6_addr *ip, u16 *port)
{
	const char *end;
	__be32 ipv4;

	if (!in4_pton(text, -1, (u8 *)&ipv4, ':', &end))
		return NOT_AN_ADDRESS;
	if (ipv4_is_zeronet(ipv4) || ipv4_is_multicast(ipv4) || ipv4_is_lbcast(ipv4))
		return NOT_A_HOST;
	ipv6_addr_set_v4mapped(ipv4, ip);
	return parse_port(end, port);
}

static const char *parse_ipv6(const char *text, struct in6_addr *ip, u16 *port)
{
	const char *end;
	int type;

	if (!in6_pton(text, -1, ip->s6_addr, ']', &end) || *end != ']')
		return NOT_AN_ADDRESS;
	type = ipv6_addr_type(ip);
	if (type & IPV6_ADDR_MAPPED)
		return "write an IPv4 address as one, without brackets";
	if (!(type & IPV6_ADDR_UNICAST))
		return NOT_A_HOST;
	if (type & IPV6_ADDR_LINKLOCAL)
		return "a link-local address does not mean the same to every host";
	return parse_port(end + 1, port);
}

int yonder_endpoint_parse(const char *text, struct yonder_wire_endpoint *endpoint, char *why)
{
	u16 port = YONDER_DEFAULT_PORT;
	const char *wrong = "it is empty";
	struct in6_addr ip;

	if (*text == '[')
		wrong = parse_ipv6(text + 1, &ip, &port);
	else if (*text)
		wrong = parse_ipv4(text, &ip, &port);
	if (wrong)
		return yonder_why(why, -EINVAL, "bad server address '%*pE': %s",
				  (int)strnlen(text, YONDER_ADDR_SIZE), text, wrong);
	*endpoint = (struct yonder_wire_endpoint) { .port = htons(port) };
	memcpy(endpoint->ip, &ip, sizeof(ip));
	return 0;
}

void yonder_endpoint_name(const struct yonder_wire_endpoint *endpoint, char *name)
{
	u16 port = ntohs(endpoint->port);
	struct in6_addr ip;

	memcpy(&ip, endpoint->ip, sizeof(ip));
	if (ipv6_addr_v4mapped(&ip))
		snprintf(name, YONDER_ADDR_SIZE, "%pI4:%u", &ip.s6_addr32[3], port);
	else
		snprintf(name, YONDER_ADDR_SIZE, "[%pI6c]:%u", &ip, port);
}

void yonder_endpoint_sockaddr(const struct yonder_wire_endpoint *endpoint,
			      struct sockaddr_storage *addr)
{
	struct sockaddr_in6 *in6 = (struct sockaddr_in6 *)addr;
	struct sockaddr_in *in = (struct sockaddr_in *)addr;
	struct in6_addr ip;

	memcpy(&ip, endpoint->ip, sizeof(ip));
	if (ipv6_addr_v4mapped(&ip))
		*in = (struct sockaddr_in) { AF_INET, endpoint->port, { ip.s6_addr32[3] } };
	else
		*in6 = (struct sockaddr_in6) { AF_INET6, endpoint->port, .sin6_addr = ip };
}
