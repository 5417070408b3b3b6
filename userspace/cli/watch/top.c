// SPDX-License-Identifier: GPL-2.0-only
/* yonder top: the pace of sampling, and the terminal. */
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "../cli.h"
#include "../clock.h"
#include "frame.h"

#define INTERVAL_MIN	0.05
#define INTERVAL_MAX	3600
#define LISTING_NS	(10 * NS_PER_SEC)

/* The other screen, no cursor, and long lines cut off; and back. */
#define SCREEN_ENTER	"\033[?1049h\033[?25l\033[?7l"
#define SCREEN_LEAVE	"\033[?7h\033[?25h\033[?1049l"
#define SCREEN_HOME	"\033[H"
#define CLEAR_LINE	"\033[2K"
#define CLEAR_BELOW	"\033[J"

/* Static, as whatever exits must leave the terminal as it found it. */
static struct {
	bool entered;
	bool keyboard;
	struct termios saved;
} screen;

static void screen_enter(void)
{
	struct termios modes;

	screen.entered = true;
	screen.keyboard = !tcgetattr(STDIN_FILENO, &screen.saved);
	if (screen.keyboard) {
		modes = screen.saved;
		modes.c_lflag &= ~(ICANON | ECHO);
		modes.c_cc[VMIN] = 1;
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	}
	fputs(SCREEN_ENTER, stdout);
}

static void screen_leave(void)
{
	if (!screen.entered)
		return;
	screen.entered = false;
	fputs(SCREEN_LEAVE, stdout);
	fflush(stdout);
	if (screen.keyboard)
		tcsetattr(STDIN_FILENO, TCSANOW, &screen.saved);
}

/* Over what is there, line by line, so that nothing flickers. */
static void screen_draw(json_object *frame, struct canvas canvas)
{
	struct winsize size = {};
	char *text, *rest;
	size_t len;

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	canvas.width = size.ws_col ?: 80;
	canvas.height = size.ws_row ?: 24;
	canvas.styled = !getenv("NO_COLOR");
	canvas.out = need(open_memstream(&text, &len));
	frame_draw(frame, &canvas);
	fclose(canvas.out);

	fputs(SCREEN_HOME, stdout);
	rest = need(text);
	while (*rest)
		printf(CLEAR_LINE "%s\n", strsep(&rest, "\n"));
	fputs(CLEAR_BELOW, stdout);
	output_flush();
	free(text);
}

static int catch_signals(void)
{
	static const int caught[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH };
	sigset_t set;
	int fd;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&set, caught[i]);
	fd = signalfd(-1, &set, SFD_CLOEXEC);
	if (fd < 0)
		die(EXIT_TROUBLE, "cannot wait for signals: %m");
	sigprocmask(SIG_BLOCK, &set, NULL);
	return fd;
}

/* Returns whether to go on. */
static bool take_signal(int signals)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo != SIGTSTP)
		return info.ssi_signo == SIGWINCH;
	screen_leave();
	raise(SIGSTOP);
	screen_enter();
	return true;
}

/* Keeps @frame, if there is one, on the screen until @deadline. False if told to quit. */
static bool wait_for(uint64_t deadline, int signals, json_object *frame, struct canvas canvas)
{
	for (uint64_t now; (now = now_ns()) < deadline;) {
		struct pollfd fds[] = {
			{ signals, POLLIN }, { screen.keyboard ? STDIN_FILENO : -1, POLLIN }
		};
		char key;

		if (poll(fds, ARRAY_SIZE(fds), (int)((deadline - now) / NS_PER_MS) + 1) <= 0)
			continue;
		if (fds[1].revents && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
			return false;
		if (fds[0].revents && !take_signal(signals))
			return false;
		if (frame)
			screen_draw(frame, canvas);
	}
	return true;
}

static void show(const struct args *args, json_object *frame, struct canvas canvas, bool first)
{
	if (screen.entered) {
		screen_draw(frame, canvas);
	} else if (arg_flag(args, "json")) {
		output_json_line(frame);
		putchar('\n');
	} else {
		fputs(first ? "" : "\n", stdout);
		frame_draw(frame, &canvas);
	}
	output_flush();
}

/* The reason for giving up must not vanish with the screen. */
static json_object *take_sample(const struct listing *listing)
{
	struct phrase why;
	json_object *sample = sample_take(listing, &why);

	if (sample)
		return sample;
	screen_leave();
	die(EXIT_TROUBLE, "%s", why.text);
}

static bool takes_utf8(void)
{
	return setlocale(LC_CTYPE, "") && !strcmp(nl_langinfo(CODESET), "UTF-8");
}

static bool wants_screen(const struct args *args)
{
	return isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0 &&
	       !arg_flag(args, "json") && !arg_flag(args, "count");
}

static int top(const struct args *args)
{
	struct canvas canvas = { .out = stdout, .width = INT_MAX, .blocks = takes_utf8() };
	double interval = arg_real(args, "interval", INTERVAL_MAX, 1);
	bool live = wants_screen(args);
	uint64_t count = arg_number(args, "count", 1, UINT64_MAX, live ? UINT64_MAX : 1);
	uint64_t sampled_at, listed_at;
	json_object *sample, *frame = NULL;
	struct listing listing = {};
	int signals = -1;

	if (interval < INTERVAL_MIN)
		usage_error(args, "--interval must be at least %g", INTERVAL_MIN);
	listing_refresh(&listing);
	sample = take_sample(&listing);
	listed_at = now_ns();
	sampled_at = listed_at;
	if (live) {
		signals = catch_signals();
		atexit(screen_leave);
		screen_enter();
		frame = frame_between(sample, sample, interval);
		screen_draw(frame, canvas);
	}

	for (uint64_t i = 0; i < count; i++) {
		json_object *before = sample;
		uint64_t since = sampled_at;

		if (!wait_for(since + (uint64_t)(interval * NS_PER_SEC), signals,
			      live ? frame : NULL, canvas))
			break;
		if (now_ns() - listed_at >= LISTING_NS) {
			listing_refresh(&listing);
			listed_at = now_ns();
		}
		sample = take_sample(&listing);
		sampled_at = now_ns();
		json_object_put(frame);
		frame = frame_between(before, sample, (double)(sampled_at - since) / NS_PER_SEC);
		json_object_put(before);
		show(args, frame, canvas, !i);
	}
	json_object_put(frame);
	json_object_put(sample);
	free(listing.objects);
	return EXIT_DONE;
}

const struct command top_commands[] = {
	{
		.name = "top",
		.operands = "",
		.summary = "watch rates, latency, cache hits and capacity; q quits",
		.example = "--interval 0.5",
		.options = OPTIONS({ "interval", "SECONDS", "between two frames (1)" },
				   { "count", "N",
				     "print this many frames and end (off a terminal: 1)" },
				   { "json", NULL, "print each frame as a line of JSON" }),
		.run = top,
	},
	{}
};
