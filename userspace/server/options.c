// SPDX-License-Identifier: GPL-2.0-only

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <netdb.h>
#include <numa.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>
#include <linux/minmax.h>

#include "options.h"

#define SIZE_LEAST	(1ULL << 20)
#define SIZE_MOST	(1ULL << 46)

#define AUTO_THREADS_MAX	16

/* Every fence reads them all. */
#define SERVED_LOCK_GROUPS	4096

#define die(status, ...)	(log_line(__VA_ARGS__), exit(status))

static const char usage[] =
	"usage: yonderd --listen ADDR[:PORT] --size SIZE (--key-file FILE | --no-auth) [OPTION...]\n"
	"       yonderd --store backed:MEMORY:IMAGE --unload\n"
	"\n"
	"Lend this host's memory to a Yonder pool.\n"
	"\n"
	"  --listen ADDR[:PORT]  IPv4 or [IPv6] address of an RDMA device, or 0.0.0.0 for\n"
	"                        all of them; the port is 9663\n"
	"  --size SIZE           how much to lend, such as 512M or 1.5G\n"
	"  --key-file FILE       the pool's key, from 'yonder key new'; twice while changing it\n"
	"  --no-auth             let in any host that can reach the address\n"
	"  --store KIND          where the memory comes from: shm:NAME, backed:MEMORY:IMAGE,\n"
	"                        file:PATH, dax:DEVICE, heap or huge; the default is\n"
	"                        shm:yonderd-ADDR:PORT, which outlasts the server\n"
	"  --unload              serve nothing: move a backed store from memory to its image\n"
	"  --serve-stale         serve a store even if it may lack acknowledged writes\n"
	"  --threads N|auto      threads that serve locks, and search and update leaves; they\n"
	"                        sleep when idle (auto: half of the CPUs, from 1 to 16)\n"
	"  --task-dir DIR        let clients run the tasks DIR/NAME.so on their regions\n"
	"  --task-ms N           kill a task that takes longer for one piece (10000)\n"
	"  --locks KIND          auto (the default): the threads serve them, if there are any;\n"
	"                        host or device: clients take them by the NIC's atomics, in\n"
	"                        this host's memory or in the NIC's own\n"
	"  --tos N               send in this IP traffic class, 0 to 255; by default, in the\n"
	"                        class that each client connects in\n"
	"  --numa NODE           take the memory from this node; by default, from the NIC's\n"
	"  --fence-ms N          give up a silent client after this long (5000); heartbeats\n"
	"                        and leases keep in step\n"
	"  --drain-on-stop       on SIGTERM, first have a client move all to other servers\n"
	"  --drain-if-unsaved    the same, unless the store is saved on a disk: backed or file\n"
	"  --help, --version\n"
	"\n"
	"Example:\n"
	"  yonderd --listen 192.0.2.1 --size 64G --key-file /etc/yonder/pool.key\n";

static long parse_number(const char *what, const char *text, long least, long most)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || number < least || number > most)
		die(EXIT_USAGE, "%s must be a number from %ld to %ld, not '%s'", what, least, most,
		    text);
	return number;
}

static void parse_listen(struct options *options, const char *text)
{
	bool bracketed = *text == '[';
	struct addrinfo *found, hints = {
		.ai_flags = AI_NUMERICHOST,
		.ai_family = bracketed ? AF_INET6 : AF_INET,
	};
	size_t len = strcspn(text + bracketed, bracketed ? "]" : ":");
	const char *rest = text + bracketed + len;
	char host[YONDER_ADDR_SIZE], port[8];
	bool valid = len < sizeof(host) && (!bracketed || *rest++ == ']');

	snprintf(host, sizeof(host), "%.*s", (int)len, text + bracketed);
	if (valid && (!*rest || (*rest == ':' && !strchr(rest + 1, ':')))) {
		long nr = *rest ? parse_number("a port", rest + 1, 1, 65535) : YONDER_DEFAULT_PORT;

		snprintf(port, sizeof(port), "%ld", nr);
		if (!getaddrinfo(host, port, &hints, &found)) {
			memcpy(&options->transport.addr, found->ai_addr, found->ai_addrlen);
			freeaddrinfo(found);
			return;
		}
	}
	die(EXIT_USAGE,
	    "--listen takes an address such as 192.0.2.7, 192.0.2.7:9663 or [2001:db8::7], not '%s'",
	    text);
}

static void parse_size(struct options *options, const char *text)
{
	uint64_t size;

	if (!text_parse_size(text, &size))
		die(EXIT_USAGE, "--size takes a size such as 512M or 1.5G, not '%s'", text);
	if (size < SIZE_LEAST || size > SIZE_MOST)
		die(EXIT_USAGE, "--size must be from 1M to 64T, not '%s'", text);
	options->store.size = size;
}

static void parse_store(struct store_config *config, const char *text)
{
	const char *earlier = config->kind == &backed_store ? config->argument : NULL;

	if (!store_parse(config, text))
		die(EXIT_USAGE,
		    "--store takes shm:NAME, backed:MEMORY:IMAGE, file:PATH, dax:DEVICE, heap or huge, not '%s'",
		    text);
	/* The service names its own first, and unloads that one alone. */
	if (earlier && config->kind == &backed_store && strcmp(earlier, config->argument) != 0)
		die(EXIT_USAGE,
		    "--store %s would not be saved at shutdown in place of backed:%s; to use another disk, mount it on that image's directory",
		    text, earlier);
}

/* Threads cost nothing while they sleep, but must leave the lender some CPUs when they do not. */
static u32 auto_threads(void)
{
	return clamp(numa_num_task_cpus() / 2, 1, AUTO_THREADS_MAX);
}

static void parse_threads(struct server_config *config, const char *text)
{
	if (!strcmp(text, "auto"))
		config->threads = auto_threads();
	else
		config->threads = parse_number("--threads, if not 'auto',", text, 0, READERS_MAX);
}

static void parse_locks(struct options *options, const char *text)
{
	static const char *const places[] = {
		[LOCKS_AUTO] = "auto", [LOCKS_DEVICE] = "device", [LOCKS_HOST] = "host",
	};
	enum locks_place *place = &options->transport.locks;

	for (*place = 0; *place < ARRAY_SIZE(places); (*place)++)
		if (!strcmp(text, places[*place]))
			return;
	die(EXIT_USAGE, "--locks takes auto, device or host, not '%s'", text);
}

static void read_key(struct server_config *config, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[256];
	ssize_t len = fd < 0 ? -1 : read(fd, text, sizeof(text));
	struct stat info;
	size_t decoded;

	if (len < 0 || fstat(fd, &info))
		die(EXIT_TROUBLE, "cannot read the key in %s: %m", path);
	close(fd);
	if (config->nr_keys == SERVER_KEYS_MAX)
		die(EXIT_USAGE, "--key-file can be given at most %d times", SERVER_KEYS_MAX);
	if (sodium_hex2bin(config->keys[config->nr_keys++], YONDER_WIRE_KEY_SIZE, text, len,
			   " \t\r\n", &decoded, NULL) || decoded != YONDER_WIRE_KEY_SIZE)
		die(EXIT_TROUBLE,
		    "%s holds no pool key, which is %d hexadecimal digits; make one with 'yonder key new'",
		    path, 2 * YONDER_WIRE_KEY_SIZE);
	sodium_memzero(text, sizeof(text));
	if (S_ISREG(info.st_mode) && (info.st_mode & 0004))
		log_line("every user of this host can read the key in %s; run 'chmod o-r' on it",
			 path);
}

static void parse_task_dir(struct server_config *config, const char *path)
{
	static char absolute[PATH_MAX];
	struct stat info;

	if (!realpath(path, absolute) || stat(absolute, &info))
		die(EXIT_TROUBLE, "cannot use %s for --task-dir: %m", path);
	if (!S_ISDIR(info.st_mode))
		die(EXIT_TROUBLE, "cannot use %s for --task-dir: it is no directory", path);
	if (info.st_mode & 0002)
		log_line("every user of this host can add a task to %s; run 'chmod o-w' on it",
			 path);
	config->task_dir = absolute;
}

static void take_option(struct options *options, int option, const char *word)
{
	switch (option) {
	case 'l':
		parse_listen(options, optarg);
		break;
	case 's':
		parse_size(options, optarg);
		break;
	case 'k':
		read_key(&options->config, optarg);
		break;
	case 'n':
		options->no_auth = true;
		break;
	case 'S':
		parse_store(&options->store, optarg);
		break;
	case 'U':
		options->store.unload = true;
		break;
	case 'O':
		options->store.serve_stale = true;
		break;
	case 'T':
		parse_threads(&options->config, optarg);
		break;
	case 't':
		parse_task_dir(&options->config, optarg);
		break;
	case 'm':
		options->config.task_ms = parse_number("--task-ms", optarg, 100, TASK_MS_MAX);
		break;
	case 'L':
		parse_locks(options, optarg);
		break;
	case 'Q':
		options->transport.tos = parse_number("--tos", optarg, 0, UINT8_MAX);
		break;
	case 'N':
		options->numa = parse_number("--numa", optarg, 0, SHRT_MAX);
		break;
	case 'F':
		options->config.fence_ms = parse_number("--fence-ms", optarg, 100, 600000);
		break;
	case 'D':
		options->config.drain_on_stop = true;
		break;
	case 'd':
		options->drain_if_unsaved = true;
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case 'V':
		printf("yonderd %s (protocol %d)\n", YONDER_VERSION, YONDER_WIRE_VERSION);
		exit(EXIT_SUCCESS);
	case ':':
		die(EXIT_USAGE, "%s needs a value; see 'yonderd --help'", word);
	default:
		die(EXIT_USAGE, "unknown option '%s'; see 'yonderd --help'", word);
	}
}

/* So the same command finds the same store, and two servers of one host never share one. */
static void choose_default_store(struct options *options)
{
	char addr[YONDER_ADDR_SIZE];

	address_format((struct sockaddr *)&options->transport.addr, addr);
	snprintf(options->store_name, sizeof(options->store_name), "yonderd-%s", addr);
	options->store.kind = &shm_store;
	options->store.argument = options->store_name;
	options->store.is_default = true;
}

void options_parse(struct options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "size", required_argument, NULL, 's' },
		{ "key-file", required_argument, NULL, 'k' },
		{ "no-auth", no_argument, NULL, 'n' },
		{ "store", required_argument, NULL, 'S' },
		{ "unload", no_argument, NULL, 'U' },
		{ "serve-stale", no_argument, NULL, 'O' },
		{ "threads", required_argument, NULL, 'T' },
		{ "task-dir", required_argument, NULL, 't' },
		{ "task-ms", required_argument, NULL, 'm' },
		{ "locks", required_argument, NULL, 'L' },
		{ "tos", required_argument, NULL, 'Q' },
		{ "numa", required_argument, NULL, 'N' },
		{ "fence-ms", required_argument, NULL, 'F' },
		{ "drain-on-stop", no_argument, NULL, 'D' },
		{ "drain-if-unsaved", no_argument, NULL, 'd' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{}
	};

	*options = (struct options){
		.transport.tos = -1,
		.numa = -1,
		.config.fence_ms = 5000,
		.config.threads = auto_threads(),
		.config.task_ms = TASK_MS_DEFAULT,
	};
	for (;;) {
		const char *word = argv[optind];
		int option = getopt_long(argc, argv, "+:h", known, NULL);

		if (option < 0)
			break;
		take_option(options, option, word);
	}

	if (optind < argc)
		die(EXIT_USAGE, "unexpected argument '%s'; see 'yonderd --help'", argv[optind]);
	if (options->store.unload) {
		if (options->store.kind != &backed_store)
			die(EXIT_USAGE, "--unload needs --store backed:MEMORY:IMAGE");
		return;
	}
	if (!options->transport.addr.ss_family || !options->store.size)
		die(EXIT_USAGE, "%s is required; see 'yonderd --help'",
		    options->transport.addr.ss_family ? "--size" : "--listen");
	if (options->no_auth && options->config.nr_keys)
		die(EXIT_USAGE, "--key-file and --no-auth contradict each other");
	if (!options->no_auth && !options->config.nr_keys)
		die(EXIT_USAGE,
		    "give --key-file FILE ('yonder key new' makes one), or --no-auth to let in any host");

	if (!options->store.kind)
		choose_default_store(options);
	if (options->drain_if_unsaved && !store_kind_is_saved(options->store.kind))
		options->config.drain_on_stop = true;
	options->config.served_locks = options->transport.locks == LOCKS_AUTO &&
				       options->config.threads;
	if (options->config.served_locks)
		options->config.lock_groups = SERVED_LOCK_GROUPS;
}
