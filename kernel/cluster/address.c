// SPDX-License-Identifier: GPL-2.0-only

#include <linux/ctype.h>
#include <linux/inet.h>
#include <net/ipv6.h>

#include "cluster/address.h"

#define NOT_AN_ADDRESS	"it must be an IPv4 address or a bracketed IPv6 one, then :PORT or nothing"
#define NOT_A_HOST	"it is not the address of one host"

/* Each of these returns what is wrong, or NULL. */

static const char *parse_port(const char *text, const char *end, __be16 *port)
{
	unsigned int value = 0;

	*port = htons(YONDER_DEFAULT_PORT);
	if (text == end)
		return NULL;
	if (*text++ != ':')
		return NOT_AN_ADDRESS;
	while (text < end && isdigit(*text) && value <= U16_MAX)
		value = value * 10 + *text++ - '0';
	if (text != end || !value || value > U16_MAX)
		return "its port must be a number from 1 to 65535";
	*port = htons(value);
	return NULL;
}

static const char *parse_ipv4(const char *text, const char *end, struct sockaddr_in *in)
{
	const char *port = memchr(text, ':', end - text) ?: end;
	const char *stop;

	if (!in4_pton(text, port - text, (u8 *)&in->sin_addr, -1, &stop) || stop != port)
		return NOT_AN_ADDRESS;
	/* in4_pton() reads an empty number as zero. */
	if (*text == '.' || port[-1] == '.' || strnstr(text, "..", port - text))
		return NOT_AN_ADDRESS;
	if (ipv4_is_zeronet(in->sin_addr.s_addr) || ipv4_is_multicast(in->sin_addr.s_addr) ||
	    ipv4_is_lbcast(in->sin_addr.s_addr))
		return NOT_A_HOST;
	in->sin_family = AF_INET;
	return parse_port(port, end, &in->sin_port);
}

static const char *parse_ipv6(const char *text, const char *end, struct sockaddr_in6 *in6)
{
	const char *bracket = memchr(text, ']', end - text);
	const char *stop;
	int type;

	if (!bracket || !in6_pton(text, bracket - text, in6->sin6_addr.s6_addr, -1, &stop) ||
	    stop != bracket)
		return NOT_AN_ADDRESS;
	type = ipv6_addr_type(&in6->sin6_addr);
	if (type & IPV6_ADDR_MAPPED)
		return "write an IPv4 address as one, without brackets";
	if (!(type & IPV6_ADDR_UNICAST))
		return NOT_A_HOST;
	if (type & IPV6_ADDR_LINKLOCAL)
		return "a link-local address does not mean the same to every host";
	in6->sin6_family = AF_INET6;
	return parse_port(bracket + 1, end, &in6->sin6_port);
}

int yonder_address_parse(const char *text, size_t len, struct yonder_address *address, char *why)
{
	const char *wrong;

	memset(address, 0, sizeof(*address));
	if (!len)
		wrong = "it is empty";
	else if (*text == '[')
		wrong = parse_ipv6(text + 1, text + len, (struct sockaddr_in6 *)&address->addr);
	else
		wrong = parse_ipv4(text, text + len, (struct sockaddr_in *)&address->addr);
	if (wrong) {
		snprintf(why, YONDER_WHY_SIZE, "bad server address '%*pE': %s",
			 (int)min_t(size_t, len, YONDER_ADDR_SIZE), text, wrong);
		return -EINVAL;
	}
	snprintf(address->name, sizeof(address->name), "%pISpc", &address->addr);
	return 0;
}

void yonder_endpoint_of(const struct sockaddr_storage *addr, struct yonder_wire_endpoint *endpoint)
{
	const struct sockaddr_in6 *in6 = (const struct sockaddr_in6 *)addr;
	const struct sockaddr_in *in = (const struct sockaddr_in *)addr;
	struct in6_addr ip;

	if (addr->ss_family == AF_INET6) {
		ip = in6->sin6_addr;
		endpoint->port = in6->sin6_port;
	} else {
		ipv6_addr_set_v4mapped(in->sin_addr.s_addr, &ip);
		endpoint->port = in->sin_port;
	}
	memcpy(endpoint->ip, &ip, sizeof(endpoint->ip));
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
