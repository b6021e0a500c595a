; With implicit null checks, the first instruction is a load that the fault map names.
define i32 @t_checked(ptr %p) {
  %null = icmp eq ptr %p, null
  br i1 %null, label %missing, label %load, !make.implicit !0
load:
  %value = load i32, ptr %p
  ret i32 %value
missing:
  ret i32 7
}

define void @t_other_patched() {
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 1, i32 8, i32 5)
  ret void
}

define void @t_patched() {
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 2, i32 8)
  ret void
}

define i32 @main() {
  ret i32 0
}

declare void @llvm.experimental.stackmap(i64, i32, ...)
!0 = !{}
