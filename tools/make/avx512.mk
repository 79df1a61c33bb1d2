.PHONY: test-avx512

CONFORM_SET := $(LAMINA) conform CpuAcc --cases 0 --option CpuAcc.InstructionSet

test-avx512: build ## Check CpuAcc's AVX-512 and VNNI kernels under Bochs (Debian on x86-64)
	@tools/install_packages.sh emulate
	tools/emulate.sh "$(CONFORM_SET)=AVX512 --cases-per-type 3 --seed 2; \
	  $(CONFORM_SET)=Zen5 --cases-per-type 1 --seed 3" \
	  $(LAMINA) build/release/lib/liblamina_conformance.so.*
