# shellcheck shell=bash
# The NICs that guests can imitate. Sourcing this settles $NIC, or dies of a bad name.

NICS=(connectx broadcom intel plain)

export NIC=${NIC:-connectx}
[[ $NIC =~ ^[a-z]+$ && " ${NICS[*]} " == *" $NIC "* ]] ||
	die "no NIC is named '$NIC'; set NIC to one of: ${NICS[*]}"
