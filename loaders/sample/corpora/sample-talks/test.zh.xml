<?xml version="1.0" encoding="UTF-8"?>
<mteval>
<srcset setid="sample">
<doc docid="1" genre="lectures">
<seg id="1"> 十年前，我在屋顶上养了第一箱蜜蜂。 </seg>
<seg id="2"> 它们第一个冬天就差点没熬过去。 </seg>
<seg id="3"> 于是我开始每天记录蜂箱的温度。 </seg>
</doc>
<doc docid="2" genre="lectures">
<seg id="1"> 今天我想谈谈地图上没有的东西。 </seg>
<seg id="2"> 比如邻居们抄的那条近路。 </seg>
</doc>
</srcset>
</mteval>
