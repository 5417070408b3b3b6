// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes over each Soft-RoCE device as it appears, before any program can have
 * opened it. Devices keep pointers into this module, so it is never unloaded.
 */

#include <linux/module.h>

#include "strict.h"

const struct strict_driver *strict_driver;
struct ib_device_ops strict_rxe;

/* The number of Soft-RoCE devices, under the lock of this module's parameters. */
static unsigned int nr_devices;

static bool pcie_atomics;
module_param(pcie_atomics, bool, 0644);
MODULE_PARM_DESC(pcie_atomics, "the slot has PCIe atomics; set it before a device is added");

static int set_nic(const char *name, const struct kernel_param *param)
{
	const struct strict_driver *driver = strict_driver_find(name);

	if (!driver && !sysfs_streq(name, "plain"))
		return -EINVAL;
	if (nr_devices)
		return -EBUSY;
	strict_driver = driver;
	return 0;
}

static int get_nic(char *buffer, const struct kernel_param *param)
{
	return sysfs_emit(buffer, "%s\n", strict_driver ? strict_driver->name : "plain");
}

static const struct kernel_param_ops nic_ops = { .set = set_nic, .get = get_nic };
module_param_cb(nic, &nic_ops, NULL, 0644);
MODULE_PARM_DESC(nic, "connectx, broadcom, intel or plain; set it while there is no device");

bool strict_has_atomics(void)
{
	return strict_driver->atomics == ATOMICS_ALWAYS ||
	       (strict_driver->atomics == ATOMICS_WITH_PCIE && pcie_atomics);
}

static void advertise(struct ib_device_attr *attr)
{
	attr->max_qp_wr = strict_driver->max_qp_wr;
	attr->max_send_sge = strict_driver->max_send_sge;
	attr->max_sge_rd = strict_driver->max_send_sge;
	attr->max_recv_sge = strict_driver->max_recv_sge;
	attr->max_qp_init_rd_atom = strict_driver->max_reads_out;
	attr->max_qp_rd_atom = strict_driver->max_reads_in;
	if (!strict_has_atomics())
		attr->atomic_cap = IB_ATOMIC_NONE;
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	int ret = strict_rxe.query_device(device, attr, udata);

	if (!ret)
		advertise(attr);
	return ret;
}

static int add_device(struct ib_device *device)
{
	if (device->ops.driver_id != RDMA_DRIVER_RXE)
		return -EOPNOTSUPP;

	kernel_param_lock(THIS_MODULE);
	if (!nr_devices++)
		strict_rxe = device->ops;
	kernel_param_unlock(THIS_MODULE);
	if (!strict_driver)
		return 0;

	advertise(&device->attrs);
	device->ops.query_device = query_device;
	strict_keys_attach(&device->ops);
	strict_qp_attach(&device->ops);
	dev_info(&device->dev, "imitating %s\n", strict_driver->name);
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	kernel_param_lock(THIS_MODULE);
	nr_devices--;
	kernel_param_unlock(THIS_MODULE);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init strict_init(void)
{
	return ib_register_client(&client);
}
module_init(strict_init);

MODULE_DESCRIPTION("Gives Soft-RoCE the habits of a real NIC, for tests");
MODULE_LICENSE("GPL");
