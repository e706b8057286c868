// SPDX-License-Identifier: GPL-2.0
/*
 * The input of bindgen: the headers, and a function for each inline function
 * or macro that Rust calls.
 */

#include <linux/hmm.h>
#include <linux/hrtimer.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/platform_device.h>
#include <linux/sched/mm.h>
#include <linux/sched/rt.h>
#include <linux/sched/stat.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>
#ifdef CONFIG_X86_64
#include <asm/fpu/api.h>
#endif

/* The stock tools need these, and nothing else loads ib_umad. Rust's module! has no such key. */
MODULE_SOFTDEP("pre: ib_uverbs ib_umad");

struct workqueue_struct *softib_alloc_workqueue(const char *name, unsigned int flags)
{
	return alloc_workqueue("%s", flags, 0, name);
}

void softib_init_work(struct work_struct *work, work_func_t function)
{
	INIT_WORK(work, function);
}

bool softib_queue_work(struct workqueue_struct *queue, struct work_struct *work)
{
	return queue_work(queue, work);
}

struct softib_call {
	struct work_struct work;
	void (*function)(void *argument);
	void *argument;
};

static void softib_run_call(struct work_struct *work)
{
	struct softib_call *call = container_of(work, struct softib_call, work);

	call->function(call->argument);
}

void softib_call_on(struct workqueue_struct *queue, void (*function)(void *), void *argument)
{
	struct softib_call call = { .function = function, .argument = argument };

	INIT_WORK_ONSTACK(&call.work, softib_run_call);
	queue_work(queue, &call.work);
	flush_work(&call.work);
	destroy_work_on_stack(&call.work);
}

void softib_preempt_disable(void)
{
	preempt_disable();
}

void softib_preempt_enable(void)
{
	preempt_enable();
}

bool softib_is_real_time(void)
{
	return rt_or_dl_task(current);
}

bool softib_is_low_priority(void)
{
	return !rt_or_dl_task(current) && (task_nice(current) > 0 || current->policy == SCHED_IDLE);
}

bool softib_resched_wanted(void)
{
	return tif_need_resched() || tif_test_bit(TIF_NEED_RESCHED_LAZY);
}

bool softib_fatal_signal_pending(void)
{
	return fatal_signal_pending(current);
}

void softib_local_bh_disable(void)
{
	local_bh_disable();
}

void softib_local_bh_enable(void)
{
	local_bh_enable();
}

unsigned int softib_memalloc_noio_save(void)
{
	return memalloc_noio_save();
}

void softib_memalloc_noio_restore(unsigned int flags)
{
	memalloc_noio_restore(flags);
}

void *softib_memcg_enter(struct mm_struct *mm)
{
	return set_active_memcg(get_mem_cgroup_from_mm(mm));
}

void softib_memcg_leave(void *previous)
{
	mem_cgroup_put(set_active_memcg(previous));
}

void softib_pr_debug(const void *arguments)
{
	pr_debug("softib: %pA\n", arguments);
}

void softib_log_refusal(struct ib_device *device, const void *arguments)
{
	ibdev_warn_ratelimited(device, "%pA\n", arguments);
}

void *softib_vzalloc_accounted(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

s64 softib_add_pinned_vm(struct mm_struct *mm, s64 pages)
{
	return atomic64_add_return(pages, &mm->pinned_vm);
}

unsigned long softib_memlock_limit(void)
{
	return rlimit(RLIMIT_MEMLOCK);
}

struct platform_device *softib_register_platform_device(const char *name)
{
	return platform_device_register_simple(name, PLATFORM_DEVID_AUTO, NULL, 0);
}

int softib_reassign_bar(struct pci_dev *device, unsigned int bar)
{
	if (pci_resource_n(device, bar)->child)
		return -EBUSY;
	return pci_release_resource(device, bar) ?: pci_assign_resource(device, bar);
}

void softib_set_parent(struct ib_device *device, struct device *parent)
{
	device->dev.parent = parent;
}

struct device *softib_device_of(struct ib_device *device)
{
	return &device->dev;
}

struct ib_device *softib_alloc_device(size_t size)
{
	return _ib_alloc_device(size, &init_net);
}

static DEVICE_STRING_ATTR_RO(board_id, 0444, "softib");
static DEVICE_STRING_ATTR_RO(hca_type, 0444, "softib");

static ssize_t hw_rev_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%x\n", rdma_device_to_ibdev(dev)->attrs.hw_ver);
}
static DEVICE_ATTR_RO(hw_rev);

/* The attributes that ibstat and monitors read, and that ib_core leaves to each driver. */
const struct attribute_group *softib_device_group(void)
{
	static struct attribute *attributes[] = {
		&dev_attr_board_id.attr.attr,
		&dev_attr_hca_type.attr.attr,
		&dev_attr_hw_rev.attr,
		NULL,
	};
	static const struct attribute_group group = { .attrs = attributes };

	return &group;
}

struct ib_ucontext *softib_file_context(struct ib_uverbs_file *file)
{
	return file->ucontext;
}

int softib_no_udata_io(struct ib_udata *udata)
{
	return ib_no_udata_io(udata);
}

struct ib_ucontext *softib_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_udata *softib_driver_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

u32 softib_new_dm_handle(struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_uobject(attrs, UVERBS_ATTR_ALLOC_DM_HANDLE)->id;
}

struct ib_umem *softib_umem_get_va(struct ib_device *device, unsigned long start,
				   size_t size, int access)
{
	return ib_umem_get_va(device, start, size, access);
}

struct scatterlist *softib_sg_next(struct scatterlist *entry)
{
	return sg_next(entry);
}

void *softib_sg_virt(struct scatterlist *entry)
{
	return sg_virt(entry);
}

bool softib_virt_addr_valid(unsigned long address)
{
	return virt_addr_valid((void *)address);
}

void softib_hmm_pfn_set_dirty(unsigned long pfn)
{
	folio_mark_dirty(page_folio(hmm_pfn_to_page(pfn)));
}

void *softib_hmm_pfn_address(unsigned long pfn)
{
	return page_address(hmm_pfn_to_page(pfn));
}

void softib_mmu_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	mmu_interval_set_seq(notifier, seq);
}

bool softib_mmu_interval_read_retry(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	return mmu_interval_read_retry(notifier, seq);
}
