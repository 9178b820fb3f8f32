# A Makefile of the Xeon Phi's time. The link command has no option of Intel's.
CC = icc
CFLAGS = -openmp -xHost -ipo -fp-model precise -no-prec-div -vec-report2 -opt-report 3 -wd3218 \
	-diag-disable remark -qopt-report-file=$@.optrpt -offload-attribute-target=mic \
	-offload-option,mic,compiler,"-fimf-precision=low -O3"

model: model.o norm.o
	$(CC) -o $@ $^ -liomp5 -limf
