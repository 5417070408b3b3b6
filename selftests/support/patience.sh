# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests in which a server is down on purpose.

# impatiently COMMAND...: runs it with an io_timeout of one second.
impatiently()
{
	local parameter=/sys/module/yonder/parameters/io_timeout before status=0

	before=$(<$parameter)
	echo 1 >$parameter
	"$@" || status=$?
	echo "$before" >$parameter
	return $status
}
