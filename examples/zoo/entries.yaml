# An entry's name starts with its framework, whose module under loaders/ has the `loader`.
# `weights` says what the loader uses unless you give your own: pretrained, trained here, fitted head, weak head or seeded.
# `settings` are those of lpcore's config file. Data paths start from $LPCORE_ASSETS/data, and FILE[A:B] is a
# slice of a file's lines, or of SQuAD's articles. Keys that start with a dot only hold what entries share.

.imagenet: &imagenet {data: imagenet/eval.txt, calib: imagenet/calib.txt, preprocess: imagenet}
.caffe: &caffe {<<: *imagenet, preprocess: caffe}
.inception: &inception {<<: *imagenet, preprocess: inception}
.coco: &coco {data: coco, calib: imagenet/calib.txt, calib_samples: 32, metric: coco-map}
.ssd: &ssd {<<: *coco, preprocess: imagenet, set: {images.fit: stretch, yolo.fit: stretch}}

.base: &base google-bert/bert-base-uncased
.large: &large google-bert/bert-large-uncased
.mrpc: &mrpc {train: "mrpc/train.tsv[1:801]", texts: [3, 4], label: 0}
.cola: &cola {train: "cola/train.tsv[::4]", texts: [3], label: 1}
.rte: &rte {train: "rte/train.tsv[1:601]", texts: [0, 1], label: 2, quoted: true}

mxnet-resnet18:
  title: ResNet-18
  weights: pretrained
  loader: timm_resnet18
  settings: *imagenet
mxnet-resnet50-v1:
  title: ResNet-50 V1
  weights: seeded
  loader: classifier
  arguments: {architecture: resnet50_v1}
  settings: *imagenet
mxnet-mobilenet-v1:
  title: MobileNet V1
  weights: seeded
  loader: classifier
  arguments: {architecture: mobilenet1.0}
  settings: *imagenet
mxnet-mobilenet-v2:
  title: MobileNet V2
  weights: seeded
  loader: classifier
  arguments: {architecture: mobilenetv2_1.0}
  settings: *imagenet
mxnet-squeezenet:
  title: SqueezeNet 1.0
  weights: seeded
  loader: classifier
  arguments: {architecture: squeezenet1.0}
  settings: *imagenet
mxnet-inception-v3:
  title: Inception V3
  weights: seeded
  loader: classifier
  arguments: {architecture: inceptionv3, side: 299}
  settings: {<<: *imagenet, data_shapes: "data:batch,3,299,299"}
mxnet-ssd-resnet50:
  title: SSD-ResNet50
  weights: seeded
  loader: ssd
  settings: {<<: *ssd, data_shapes: "data:batch,3,512,512"}

pytorch-resnet18:
  title: ResNet-18
  weights: pretrained
  loader: resnet
  arguments: {depths: [2, 2, 2, 2], bottleneck: false, repository: timm/resnet18.a1_in1k}
  settings: *imagenet
pytorch-resnet50:
  title: ResNet-50
  weights: pretrained
  loader: resnet
  arguments: {depths: [3, 4, 6, 3], repository: timm/resnet50.a1_in1k}
  settings: *imagenet
pytorch-resnet101:
  title: ResNet-101
  weights: seeded
  loader: resnet
  arguments: {depths: [3, 4, 23, 3]}
  settings: *imagenet
pytorch-dlrm:
  title: DLRM, Criteo, by size
  weights: trained here
  loader: dlrm
  settings:
    data: criteo/tiny_test_input.csv
    input_specs: "dense: float32(batch, 13); sparse: int64(batch, 26)"
    label_column: "1"
    metric: auc
    objective: size
    batch_size: 100
pytorch-bert-base-mrpc:
  title: BERT-base, MRPC
  weights: weak head
  loader: bert
  arguments: {<<: *mrpc, encoder: *base}
  settings: {data: mrpc/dev.tsv, metric: f1}
pytorch-bert-base-cola:
  title: BERT-base, CoLA
  weights: fitted head
  loader: bert
  arguments: {<<: *cola, encoder: *base}
  settings: {data: cola/dev.tsv, metric: matthews}
pytorch-bert-base-stsb:
  title: BERT-base, STS-B
  weights: fitted head
  loader: bert
  arguments: {encoder: *base, train: "stsb/stsb-en-train.csv[::4]", texts: [0, 1], label: 2, quoted: true}
  settings: {data: "stsb/stsb-en-dev.csv[::3]", metric: pearson}
pytorch-bert-base-sst2:
  title: BERT-base, SST-2
  weights: fitted head
  loader: bert
  arguments: {encoder: *base, train: "sst2/calib.tsv[1:]", texts: [0], label: 1}
  settings: {data: sst2/dev.tsv}
pytorch-bert-base-rte:
  title: BERT-base, RTE
  weights: weak head
  loader: bert
  arguments: {<<: *rte, encoder: *base}
  settings: {data: rte/dev.tsv}
pytorch-bert-large-mrpc:
  title: BERT-large, MRPC
  weights: weak head
  loader: bert
  arguments: {<<: *mrpc, encoder: *large, train: "mrpc/train.tsv[1:401]"}
  settings: {data: "mrpc/dev.tsv[:151]", calib_samples: 32, metric: f1}
pytorch-bert-large-rte:
  title: BERT-large, RTE
  weights: weak head
  loader: bert
  arguments: {<<: *rte, encoder: *large, train: "rte/train.tsv[1:301]"}
  settings: {data: "rte/dev.tsv[:151]", calib_samples: 32}
pytorch-bert-large-qnli:
  title: BERT-large, QNLI
  weights: weak head
  loader: bert
  arguments: {encoder: *large, train: "qnli/dev.tsv[-400:]", texts: [1, 2], label: 3}
  settings: {data: "qnli/dev.tsv[:151]", calib_samples: 32}
pytorch-bert-large-cola:
  title: BERT-large, CoLA
  weights: fitted head
  loader: bert
  arguments: {<<: *cola, encoder: *large, train: "cola/train.tsv[::6]"}
  settings: {data: "cola/dev.tsv[::3]", calib_samples: 32, metric: matthews}
pytorch-bert-large-squad:
  title: BERT-large, SQuAD
  weights: pretrained
  loader: hub
  arguments: {repository: google-bert/bert-large-uncased-whole-word-masking-finetuned-squad}
  settings: {data: "squad/xquad.en.json[1:5]", calib_samples: 16}

tensorflow-resnet50-v1:
  title: ResNet-50 V1
  weights: seeded
  loader: application
  arguments: {name: ResNet50}
  settings: *caffe
tensorflow-resnet50-v1.5:
  title: ResNet-50 V1.5
  weights: pretrained
  loader: timm_resnet50
  settings: *imagenet
tensorflow-resnet101:
  title: ResNet-101
  weights: seeded
  loader: application
  arguments: {name: ResNet101}
  settings: *caffe
tensorflow-inception-v1:
  title: Inception V1
  weights: seeded
  loader: inception
  arguments: {version: 1}
  settings: *inception
tensorflow-inception-v2:
  title: Inception V2
  weights: seeded
  loader: inception
  arguments: {version: 2}
  settings: *inception
tensorflow-inception-v3:
  title: Inception V3
  weights: seeded
  loader: application
  arguments: {name: InceptionV3}
  settings: *inception
tensorflow-inception-v4:
  title: Inception V4
  weights: seeded
  loader: inception
  arguments: {version: 4}
  settings: *inception
tensorflow-inception-resnet-v2:
  title: Inception-ResNet V2
  weights: seeded
  loader: application
  arguments: {name: InceptionResNetV2}
  settings: *inception
tensorflow-ssd-resnet50:
  title: SSD-ResNet50
  weights: seeded
  loader: ssd
  settings: *ssd

onnx-resnet18:
  title: ResNet-18
  weights: pretrained
  loader: exported
  arguments: {name: resnet18}
  settings: *imagenet
onnx-resnet50:
  title: ResNet-50
  weights: pretrained
  loader: exported
  arguments: {name: resnet50}
  settings: *imagenet
onnx-vit:
  title: ViT-base
  weights: pretrained
  loader: exported
  arguments: {name: vit}
  settings: {<<: *imagenet, data: "imagenet/eval.txt[:300]", preprocess: google/vit-base-patch16-224}
onnx-distilbert-sst2:
  title: DistilBERT, SST-2
  weights: pretrained
  loader: exported
  arguments: {name: distilbert-sst2}
  settings: {data: sst2/dev.tsv}
onnx-minilm:
  title: MiniLM, STS-B
  weights: pretrained
  loader: exported
  arguments: {name: minilm}
  settings: {data: stsb/stsb-en-dev.csv}
onnx-bert-ner:
  title: BERT NER, WikiGold
  weights: pretrained
  loader: exported
  arguments: {name: bert-ner}
  settings: {data: "ner/wikigold.conll.txt[:15000]"}
onnx-distilbert-squad:
  title: DistilBERT, SQuAD
  weights: pretrained
  loader: exported
  arguments: {name: distilbert-squad}
  settings: {data: "squad/xquad.en.json[:12]", calib_samples: 64}
onnx-distilgpt2:
  title: DistilGPT-2, WikiText-2, by size, within 2%
  weights: pretrained
  loader: exported
  arguments: {name: distilgpt2}
  settings:
    data: "wikitext2/wiki.test.raw[:150]"
    calib: "wikitext2/wiki.test.raw[150:300]"
    max_length: 128
    objective: size
    max_loss: 2%
onnx-detr:
  title: DETR, COCO
  weights: pretrained
  loader: detr
  arguments: {repository: facebook/detr-resnet-50, height: 480, width: 640}
  settings: {<<: *coco, preprocess: detr, calib: null, calib_samples: 16}
