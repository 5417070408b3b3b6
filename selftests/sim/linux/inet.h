/* SPDX-License-Identifier: GPL-2.0-only */
/* Addresses. A simulated network has IPv4 alone, and no server is on a client's host. */
#ifndef _SIM_LINUX_INET_H
#define _SIM_LINUX_INET_H

#define AF_INET		2
#define AF_INET6	10
#define htons		cpu_to_be16
#define ntohs		be16_to_cpu

struct sockaddr;

struct sockaddr_storage {
	u16 ss_family;
	u8 bytes[126];
} __aligned(8);

struct sockaddr_in {
	u16 sin_family;
	__be16 sin_port;
	struct in_addr {
		__be32 s_addr;
	} sin_addr;
};

struct in6_addr {
	union {
		u8 s6_addr[16];
		__be32 s6_addr32[4];
	};
};

struct sockaddr_in6 {
	u16 sin6_family;
	__be16 sin6_port;
	__be32 sin6_flowinfo;
	struct in6_addr sin6_addr;
};

struct net_device {
	char name[16];
};

struct new_utsname {
	char nodename[65];
};

int in4_pton(const char *text, int len, u8 *ip, int delimiter, const char **end);
struct new_utsname *init_utsname(void);

static inline void ipv6_addr_set_v4mapped(__be32 ip, struct in6_addr *mapped)
{
	*mapped = (struct in6_addr){ .s6_addr32 = { 0, 0, cpu_to_be32(0xffff), ip } };
}

#define RTN_LOCAL			1
#define IPV6_ADDR_UNICAST		1
#define IPV6_ADDR_LINKLOCAL		2
#define IPV6_ADDR_MAPPED		4
#define inet_addr_type(net, ip)		((void)(ip), 0)
#define ipv4_is_zeronet(ip)		(!(ip))
#define ipv4_is_multicast(ip)		false
#define ipv4_is_lbcast(ip)		false
#define ipv6_addr_v4mapped(ip)		((ip)->s6_addr32[2] == cpu_to_be32(0xffff))
#define ipv6_chk_addr(net, ...)		not_simulated(__VA_ARGS__)
#define ipv6_addr_type			not_simulated
#define in6_pton(text, len, ip, delimiter, end)	(*(end) = NULL, not_simulated(text))
#define dev_get_by_index_rcu(net, nr)	((struct net_device *)NULL)

#endif /* _SIM_LINUX_INET_H */
