// RUN: gradlower compile %S/../../../patterns/examples/signs.mlir --target micro -o %t.mlir && filecheck %s < %t.mlir

// CHECK: "tfl.div"(%{{.*}}, %x)
// CHECK: "tfl.less"
