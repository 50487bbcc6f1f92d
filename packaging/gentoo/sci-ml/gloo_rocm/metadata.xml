<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE pkgmetadata SYSTEM "https://www.gentoo.org/dtd/metadata.dtd">
<pkgmetadata>
	<!-- maintainer-needed -->
	<longdescription lang="en">
		gloo_rocm is a C++20 library of allreduce, broadcast and the other
		collective calls, for host and GPU memory, over shared memory and
		sockets. The package also has a benchmark, and Gloo's C++ API and
		RCCL's C API in places that let it be installed beside Gloo and RCCL.
	</longdescription>
	<use>
		<flag name="cuda">Build the GPU library for NVIDIA GPUs, those in CUDAARCHS if that is set</flag>
		<flag name="libfabric">Add RDMA through <pkg>sys-block/libfabric</pkg></flag>
		<flag name="libuv">Add the transport that runs on <pkg>dev-libs/libuv</pkg></flag>
		<flag name="mpi">Build the library that makes a communicator from an MPI communicator</flag>
		<flag name="redis">Let ranks find each other through a Redis server, over TLS with USE=ssl</flag>
		<flag name="rocm">Build the GPU library for the AMD GPUs in AMDGPU_TARGETS</flag>
		<flag name="ssl">Add the TLS transport and job secrets</flag>
	</use>
</pkgmetadata>
